//go:build faults

package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

var (
	firstSeed     = flag.Uint64("seed", 1, "the first seed")
	seedCount     = flag.Uint64("seeds", 1, "how many seeds to run")
	length        = flag.Duration("length", 8*time.Second, "how long faults go on, for each seed")
	nodeCount     = flag.Int("nodes", 5, "how many nodes found the cluster")
	onlyFaults    = flag.String("faults", "", "a regular expression that chooses among the faults")
	onlyWorkloads = flag.String("workloads", "", "a regular expression that chooses among the workloads")
)

const (
	clientsPerWorkload = 4
	meanThinkTime      = 5 * time.Millisecond
	// meanStepsAtANode is how long a client stays before it tries another.
	meanStepsAtANode = 100
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// chosen returns the names that match a pattern, in order.
func chosen[T any](t *testing.T, pattern string, all map[string]T) []string {
	expression, err := regexp.Compile(pattern)
	check(t, err)
	known := slices.Sorted(maps.Keys(all))
	names := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !expression.MatchString(name) })
	if len(names) == 0 {
		t.Fatalf("%q matches none of %v", pattern, known)
	}
	return names
}

func TestPromisesHoldUnderRandomFaults(t *testing.T) {
	for i := range *seedCount {
		t.Run(fmt.Sprint("seed=", *firstSeed+i), func(t *testing.T) {
			s := setup{seed: *firstSeed + i, nodes: *nodeCount, workloads: *onlyWorkloads}
			if s.seed%2 == 1 { // more commands end in doubt, and fewer clients sit a fault out
				s.flags = []string{"--request-timeout", "600ms"}
			}
			underLoad(t, s, func(r *run) { r.wreakHavoc(chosen(t, *onlyFaults, faults()), *length) })
		})
	}
}

// run is one cluster under load.
type run struct {
	*fleet
	seed      uint64
	random    *rand.Rand
	workloads map[string]workload
	histories map[string]*history
	clients   int
	working   sync.WaitGroup
	evidence  func() string // makes the folder that outlives a failure
}

type setup struct {
	seed      uint64
	nodes     int
	workloads string // a regular expression
	flags     []string
}

// underLoad starts a cluster and its clients, does harm, and checks the outcome.
func underLoad(t *testing.T, s setup, harm func(*run)) {
	seed := s.seed
	r := &run{seed: seed, random: rand.New(rand.NewPCG(seed, 0)), workloads: newWorkloads(), histories: map[string]*history{}}
	r.evidence = sync.OnceValue(func() string {
		dir, err := os.MkdirTemp("", fmt.Sprintf("flotilla-faults-seed%d-", seed)) //nolint:usetesting // it must outlive the test
		check(t, err)
		return dir
	})
	t.Cleanup(r.working.Wait) // once the nodes have been killed
	r.fleet = startFleet(t, s.nodes, s.flags...)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	defer r.keepEvidence()
	for _, name := range chosen(t, s.workloads, r.workloads) {
		r.histories[name] = &history{workload: name, began: r.began}
		for range clientsPerWorkload {
			c := r.newClient(name)
			r.working.Go(func() { r.work(ctx, r.workloads[name], c) })
		}
	}
	r.advance()
	harm(r)
	r.note("all is healed")
	r.WaitSettled()
	r.advance()
	stop()
	r.working.Wait()
	r.checkHistories()
}

func (r *run) newClient(workload string) *client {
	r.clients++
	return &client{id: r.clients - 1, random: rand.New(rand.NewPCG(r.seed, uint64(r.clients))), history: r.histories[workload]}
}

func (r *run) work(ctx context.Context, w workload, c *client) {
	defer c.hangUp()
	for ctx.Err() == nil {
		stays := c.conn != nil && c.random.IntN(meanStepsAtANode) > 0
		if stays || c.connect(r.anyNode(c.random)) {
			w.step(c)
		}
		time.Sleep(time.Duration(c.random.Int64N(int64(2 * meanThinkTime))))
	}
}

// advance waits until every workload has had some more operations applied.
func (r *run) advance() {
	r.t.Helper()
	const enough = 20
	goals := map[string]int{}
	for name, h := range r.histories {
		goals[name] = h.count(applied) + enough
	}
	for name, h := range r.histories {
		harness.Eventually(r.t, name+" to make progress", func() error {
			operations := h.sorted()
			if at := slices.IndexFunc(operations, func(o *operation) bool { return o.outcome == unexpected }); at >= 0 {
				r.t.Fatalf("%s: %v", name, operations[at])
			}
			if h.count(applied) < goals[name] {
				return fmt.Errorf("the last operations are %v", operations[max(len(operations)-3, 0):])
			}
			return nil
		})
	}
}

func (r *run) checkHistories() {
	r.t.Helper()
	for _, name := range slices.Sorted(maps.Keys(r.histories)) {
		c, h := r.newClient(name), r.histories[name]
		r.workloads[name].finish(func(words ...string) {
			harness.Eventually(r.t, fmt.Sprint(words), func() error {
				if c.conn == nil && !c.connect(r.anyNode(c.random)) {
					return errors.New("a node refuses connections")
				}
				return c.do(words...).err
			})
		})
		c.hangUp()
		r.t.Logf("%-9s %6d applied, %4d not applied, %4d unknown", name, h.count(applied), h.count(notApplied), h.count(unknown))
		if err := r.workloads[name].check(h.sorted(), r.evidenceFile); err != nil {
			r.t.Errorf("%s: %v", name, err)
		}
		if n := h.count(unexpected); n > 0 {
			r.t.Errorf("%s: %d unexpected errors", name, n)
		}
	}
}

func (r *run) evidenceFile(name string) string { return filepath.Join(r.evidence(), name) }

func (r *run) keepEvidence() {
	if !r.t.Failed() {
		return
	}
	files := r.logs()
	files["faults.txt"] = fmt.Sprintf("seed %d, begun at %s\n%s", r.seed, r.began.Format(time.RFC3339Nano), strings.Join(r.notes, "\n"))
	for name, h := range r.histories {
		var lines strings.Builder
		for _, o := range h.sorted() {
			fmt.Fprintln(&lines, o)
		}
		files[name+".txt"] = lines.String()
	}
	for name, text := range files {
		check(r.t, os.WriteFile(r.evidenceFile(name), []byte(text), 0o600))
	}
	r.t.Logf("the faults, histories and logs of seed %d are in %s", r.seed, r.evidence())
}
