//go:build faults

package faults

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/fault"
	"github.com/flotilla-cache/flotilla/test/harness"
)

// fleet is a cluster whose network, clocks and disks the test controls. Only
// anyNode may be called off the test's goroutine.
type fleet struct {
	*harness.Cluster
	t       *testing.T
	network *network
	began   time.Time

	plans map[*harness.Node]*plan
	lives map[string][]*harness.Process // by node name
	notes []string

	mu sync.Mutex // over changes of Nodes
}

type plan struct {
	fault.Plan
	path string
}

func startFleet(t *testing.T, nodes int, flags ...string) *fleet {
	// So short a log keeps snapshots and catching up by them in play.
	options := harness.Options{Nodes: nodes, Binary: harness.FaultyBinary(t), Flags: append([]string{"--log-retention", "128kb"}, flags...)}
	f := &fleet{t: t, began: time.Now(), plans: map[*harness.Node]*plan{}, lives: map[string][]*harness.Process{}}
	f.Cluster = harness.NewCluster(t, options)
	f.network = newNetwork(t)
	for _, node := range f.Nodes {
		f.equip(node)
	}
	f.start(f.Nodes...)
	f.WaitSettled()
	return f
}

func (f *fleet) equip(node *harness.Node) {
	f.network.attach(node)
	f.plans[node] = &plan{path: filepath.Join(f.t.TempDir(), "plan")}
	node.Env = []string{fault.Variable + "=" + f.plans[node].path}
}

func (f *fleet) start(nodes ...*harness.Node) {
	for _, node := range nodes {
		node.Start()
		f.lives[node.Name] = append(f.lives[node.Name], node.Process)
	}
}

func (f *fleet) add() *harness.Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	node := f.Add()
	f.equip(node)
	return node
}

func (f *fleet) drop(node *harness.Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Nodes = f.Others(node)
}

func (f *fleet) anyNode(random *rand.Rand) *harness.Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.Nodes[random.IntN(len(f.Nodes))]
}

func (f *fleet) change(node *harness.Node, edit func(*fault.Plan)) {
	p := f.plans[node]
	edit(&p.Plan)
	check(f.t, p.Save(p.path))
}

func (f *fleet) setDisk(disk fault.Disk, nodes ...*harness.Node) {
	for _, node := range nodes {
		f.change(node, func(p *fault.Plan) { p.Disk = disk })
	}
}

func (f *fleet) setClock(node *harness.Node, offset time.Duration) {
	f.change(node, func(p *fault.Plan) { p.ClockOffset = offset })
}

func (f *fleet) note(format string, args ...any) {
	f.t.Helper()
	line := fmt.Sprintf("%.3fs ", time.Since(f.began).Seconds()) + fmt.Sprintf(format, args...)
	f.notes = append(f.notes, line)
	f.t.Log(line)
}

// logs returns what each node has printed in all its lives, by file name.
func (f *fleet) logs() map[string]string {
	logs := map[string]string{}
	for name, lives := range f.lives {
		for _, life := range lives {
			logs[name+".log"] += fmt.Sprintf("--- process %d\n%s", life.PID(), life.Log())
		}
	}
	return logs
}

func names(nodes []*harness.Node) (names []string) {
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}
