//go:build faults

package faults

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/flotilla-cache/flotilla/internal/fault"
	"github.com/flotilla-cache/flotilla/test/harness"
)

const (
	maxFaultsAtOnce = 3
	longestFault    = 2 * time.Second
)

// A havoc does harm, and returns what ends it.
type havoc struct {
	strike func(*round) (heal func())
	// lasting harm costs replicas, so it needs a settled cluster and comes one at a time.
	lasting bool
}

func faults() map[string]havoc {
	return map[string]havoc{
		"kill":         {strike: (*round).kill},
		"crash":        {strike: (*round).crash},
		"terminate":    {strike: (*round).terminate},
		"pause":        {strike: (*round).pause},
		"blackout":     {strike: (*round).blackout},
		"partition":    {strike: (*round).partition},
		"one-way":      {strike: (*round).oneWay},
		"partial":      {strike: (*round).partial},
		"delay":        {strike: (*round).delay},
		"reset":        {strike: (*round).reset},
		"clock":        {strike: (*round).stepClock},
		"slow-disk":    {strike: breakDisk(fault.Slow)},
		"hung-disk":    {strike: breakDisk(fault.Hung)},
		"failing-disk": {strike: breakDisk(fault.Failing)},
		"full-disk":    {strike: breakDisk(fault.Full)},
		"wipe":         {strike: (*round).wipe, lasting: true},
		"flip":         {strike: (*round).flip, lasting: true},
		"join":         {strike: (*round).join, lasting: true},
		"remove":       {strike: (*round).remove, lasting: true},
	}
}

// round is some faults that overlap.
type round struct {
	*run
	spared []*harness.Node // whose process and disk no fault has taken yet
}

func (r *run) wreakHavoc(kinds []string, length time.Duration) {
	all := faults()
	for end := time.Now().Add(length); time.Now().Before(end); {
		current := &round{run: r, spared: r.shuffled()}
		var heals []func()
		for i := range 1 + r.random.IntN(maxFaultsAtOnce) {
			h := all[kinds[r.random.IntN(len(kinds))]]
			if h.lasting && i > 0 || len(current.spared) == 0 {
				continue
			}
			if h.lasting {
				r.WaitSettled()
			}
			heals = append(heals, h.strike(current))
			r.linger(longestFault / 4)
		}
		r.linger(longestFault)
		for _, heal := range slices.Backward(heals) {
			heal()
			r.linger(longestFault / 8)
		}
		r.note("healed")
		if r.random.IntN(3) > 0 {
			r.advance()
		}
	}
}

func (r *run) linger(atMost time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(atMost)))) }

func (r *run) shuffled() []*harness.Node {
	nodes := slices.Clone(r.Nodes)
	r.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

func (r *round) victim(harm string) *harness.Node {
	node := r.spared[0]
	r.spared = r.spared[1:]
	r.note("%s %s", harm, node.Name)
	return node
}

func (r *round) kill() func() {
	node := r.victim("kill")
	node.Kill()
	return func() { r.start(node) }
}

func (r *round) terminate() func() {
	node := r.victim("terminate")
	node.Signal(syscall.SIGTERM)
	return func() {
		node.Wait()
		r.start(node)
	}
}

// pause ends with new requests in the victim's sockets, which it meets before it
// can have heard that others have taken over.
func (r *round) pause() func() {
	node := r.victim("pause")
	var ambush []func()
	for _, name := range []string{"registers", "lists"} {
		w, _ := r.workloads[name].(interface{ glance(*client) })
		for i := 0; i < 5 && r.histories[name] != nil; i++ {
			if c := r.newClient(name); c.connect(node) {
				ambush = append(ambush, func() {
					defer c.hangUp()
					w.glance(c)
				})
			}
		}
	}
	r.linger(50 * time.Millisecond)
	node.Pause()
	return func() {
		for _, read := range ambush {
			r.working.Go(read)
		}
		time.Sleep(20 * time.Millisecond)
		node.Resume()
	}
}

func (r *round) crash() func() {
	return r.crashAt("txn-executed", "txn-prepared", "txn-committed", "txn-finished")
}

// sabotage may add a crash at some step of the moves that a change of members brings.
func (r *round) sabotage() func() {
	if len(r.spared) == 0 || r.random.IntN(2) == 0 {
		return func() {}
	}
	return r.crashAt("placement-planned", "replica-added", "replica-promoted", "replica-removed",
		"move-copying", "move-fenced", "move-sent", "move-decided", "move-released")
}

// crashAt kills a node when it reaches one of the points, or else when the round ends.
func (r *round) crashAt(points ...string) func() {
	point := points[r.random.IntN(len(points))]
	node := r.victim("at " + point + ", crash")
	r.change(node, func(p *fault.Plan) { p.CrashAt = point })
	return func() {
		node.Kill()
		r.change(node, func(p *fault.Plan) { p.CrashAt = "" })
		r.start(node)
	}
}

// blackout cuts the power of all nodes in the middle of their syncs.
func (r *round) blackout() func() {
	nodes := r.spared
	r.spared = nil
	r.note("cut the power of %v", names(nodes))
	r.setDisk(fault.Slow, nodes...)
	time.Sleep(200 * time.Millisecond)
	for _, node := range nodes {
		node.Signal(syscall.SIGKILL)
	}
	for _, node := range nodes {
		node.Wait()
	}
	r.setDisk(fault.Healthy, nodes...)
	return func() { r.start(nodes...) }
}

func (r *round) minority() []*harness.Node { return r.shuffled()[:1+r.random.IntN(len(r.Nodes)/2)] }

func (r *round) partition() func() {
	side := r.minority()
	r.note("cut %v off", names(side))
	return r.network.impose(rule{matches: func(from, to *harness.Node) bool { return slices.Contains(side, from) != slices.Contains(side, to) }})
}

func (r *round) oneWay() func() {
	side, deaf := r.minority(), r.random.IntN(2) == 0
	r.note("cut %v off one way (deaf: %v)", names(side), deaf)
	return r.network.impose(rule{matches: func(from, to *harness.Node) bool {
		return slices.Contains(side, from) != deaf && slices.Contains(side, to) == deaf
	}})
}

// partial puts the nodes in a line, where each reaches only its neighbours.
func (r *round) partial() func() {
	line := r.shuffled()
	r.note("leave only the links between neighbours in %v", names(line))
	return r.network.impose(rule{matches: func(from, to *harness.Node) bool {
		distance := slices.Index(line, from) - slices.Index(line, to)
		return distance != 1 && distance != -1
	}})
}

func (r *round) delay() func() {
	side, delay := r.minority(), time.Millisecond<<r.random.IntN(9)
	r.note("delay the traffic of %v by %v", names(side), delay)
	return r.network.impose(rule{delay: delay, matches: func(from, to *harness.Node) bool { return slices.Contains(side, from) || slices.Contains(side, to) }})
}

// reset breaks all peer connections again and again, which loses replies to commands that ran.
func (r *round) reset() func() {
	interval := 25 * time.Millisecond << r.random.IntN(4)
	r.note("reset all peer connections every %v", interval)
	healed := make(chan struct{})
	var resetting sync.WaitGroup
	resetting.Go(func() {
		for {
			r.network.reset()
			select {
			case <-time.After(interval):
			case <-healed:
				return
			case <-r.t.Context().Done():
				return
			}
		}
	})
	return func() {
		close(healed)
		resetting.Wait()
	}
}

func (r *round) stepClock() func() {
	node := r.shuffled()[0]
	offset := []time.Duration{200 * time.Millisecond, 3 * time.Second, time.Minute, time.Hour}[r.random.IntN(4)] * time.Duration(2*r.random.IntN(2)-1)
	r.note("step the clock of %s by %v", node.Name, offset)
	r.setClock(node, offset)
	return func() { r.setClock(node, 0) }
}

func breakDisk(disk fault.Disk) func(*round) func() {
	return func(r *round) func() {
		node := r.victim(fmt.Sprintf("give a %s disk to", disk))
		starting := !strings.Contains(node.Log(), "serving clients")
		r.setDisk(disk, node)
		return func() {
			// A node that cannot open its files exits, and a supervisor would start it again.
			if r.setDisk(fault.Healthy, node); starting {
				node.Kill()
				r.start(node)
			}
		}
	}
}

func (r *round) wipe() func() {
	node := r.victim("wipe")
	node.Kill()
	check(r.t, os.RemoveAll(node.Dir))
	return func() { r.start(node) }
}

func (r *round) flip() func() {
	node := r.victim("flip a bit of")
	node.Terminate()
	r.flipBit(node, ".log", ".snapshot", ".db")
	return func() { r.start(node) }
}

// flipBit damages the written part of one of a stopped node's files, and returns its path.
func (r *run) flipBit(node *harness.Node, suffixes ...string) string {
	var paths []string
	check(r.t, filepath.WalkDir(node.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && slices.Contains(suffixes, filepath.Ext(path)) {
			paths = append(paths, path)
		}
		return err
	}))
	if len(paths) == 0 {
		return ""
	}
	path := paths[int(r.random.Uint32())%len(paths)]
	data, err := os.ReadFile(path)
	check(r.t, err)
	offset := int(r.random.Uint32()) % writtenBytes(path, data)
	data[offset] ^= 1 << r.random.IntN(8)
	check(r.t, os.WriteFile(path, data, 0o600))
	r.note("the bit is at offset %d of %s", offset, path)
	return path
}

// writtenBytes returns how much of a file is in use. A log segment may be a reused
// file, with dead records after its own. Those start with the mark in its header,
// and the last holds no entry.
func writtenBytes(path string, data []byte) int {
	if filepath.Ext(path) == ".log" {
		const markAt, markBytes = 16, 8
		return bytes.LastIndex(data, data[markAt:markAt+markBytes])
	}
	return len(bytes.TrimRight(data, "\x00"))
}

// join and remove move replicas and slots, and keep the cluster within one node of its first size.
func (r *round) join() func() {
	if len(r.Nodes) > *nodeCount {
		return r.remove()
	}
	node, heal := r.add(), r.sabotage()
	r.note("add %s", node.Name)
	r.start(node)
	return heal
}

func (r *round) remove() func() {
	if len(r.Nodes) < max(*nodeCount, 4) {
		return r.join()
	}
	node := r.victim("remove")
	command := func() *harness.Process {
		return harness.Start(r.t, "remove "+node.Name, harness.Command(harness.FaultyBinary(r.t), "remove", node.Name, "--addr", r.Others(node)[0].Addr))
	}
	heal, first := r.sabotage(), command()
	return func() {
		heal()
		// Other faults may have cut the command short, and then an operator would repeat it.
		removal := first
		harness.Eventually(r.t, "the removal of "+node.Name, func() error {
			if removal.Wait() == 0 || !r.lists(node) {
				return nil
			}
			failure := fmt.Errorf("it said: %s", removal.Log())
			time.Sleep(200 * time.Millisecond)
			removal = command()
			return failure
		})
		node.Kill()
		r.drop(node)
	}
}

// lists reports whether the cluster may still count a node as a member.
func (r *run) lists(node *harness.Node) bool {
	status, err := r.Others(node)[0].Status()
	return err != nil || slices.ContainsFunc(status.Nodes, func(member harness.Member) bool { return member.Name == node.Name })
}
