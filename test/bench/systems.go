package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// system is one contestant: the processes that together serve an address.
type system struct {
	addr      string
	processes []*harness.Process
	// barrier follows each pipeline of writes, to make them durable.
	barrier []string
	cluster *harness.Cluster // nil for a peer
}

// lineup is Flotilla, then Redis, then Valkey.
type lineup []*system

// against starts Flotilla's rivals with start, which is given a server's path.
func (b *bench) against(flotilla *system, start func(program string) *system) lineup {
	return lineup{flotilla, start(b.Redis), start(b.Valkey)}
}

func (b *bench) flotilla(nodes, shards int, launcher ...string) *system {
	cluster := harness.StartCluster(b, harness.Options{
		Nodes: nodes, Flags: []string{"--shards", strconv.Itoa(shards)}, Binary: b.Flotilla, Launcher: launcher,
	})
	s := &system{addr: cluster.Nodes[0].Addr, cluster: cluster}
	for _, node := range cluster.Nodes {
		s.processes = append(s.processes, node.Process)
	}
	return s
}

func (b *bench) server(command []string, flags ...string) *system {
	server := harness.StartRedis(b, command, flags...)
	return &system{addr: server.Addr, processes: []*harness.Process{server.Process}}
}

func (b *bench) plainServer(program string) *system { return b.server([]string{program}) }

func syncedFlags() []string { return []string{"--appendonly", "yes", "--appendfsync", "always"} }

// replicated starts a primary with two replicas, which are never cut off for
// falling behind: a resynchronisation would be measured in place of the load.
func (b *bench) replicated(program string, flags ...string) *system {
	s := b.server([]string{program}, slices.Concat(flags, []string{
		"--repl-diskless-sync-delay", "0", "--client-output-buffer-limit", "replica 0 0 0",
	})...)
	host, port, _ := strings.Cut(s.addr, ":")
	for range 2 {
		replica := b.server([]string{program}, slices.Concat(flags, []string{"--replicaof", host, port})...)
		s.processes = append(s.processes, replica.processes...)
	}
	conn := harness.Dial(b, s.addr)
	harness.Eventually(b, "two replicas", func() error {
		if info := harness.Format(conn.Must("INFO", "replication")); strings.Count(info, "state=online") != 2 {
			return fmt.Errorf("the primary says %s", info)
		}
		return nil
	})
	return s
}

func (b *bench) asynchronous(program string) *system { return b.replicated(program) }

func (b *bench) durable(program string) *system {
	s := b.replicated(program, syncedFlags()...)
	s.barrier = strings.Fields("WAITAOF 1 1 0")
	conn := harness.Dial(b, s.addr)
	conn.Must("SET", "ready", "1")
	conn.Expect("[1 2]", "WAITAOF", "1", "2", "0")
	return s
}

// twemproxy starts a proxy before three asynchronous primaries.
func (b *bench) twemproxy(nutcracker, program string) *system {
	port := harness.FreePorts(b, 2)
	s := &system{addr: harness.Loopback(port)}
	config := fmt.Sprintf("bench:\n  listen: %s\n  redis: true\n  hash: fnv1a_64\n  distribution: modula\n  servers:\n", s.addr)
	for range 3 {
		shard := b.asynchronous(program)
		s.processes = append(s.processes, shard.processes...)
		config += fmt.Sprintf("    - %s:1\n", shard.addr)
	}
	path := filepath.Join(b.TempDir(), "nutcracker.yml")
	b.check(os.WriteFile(path, []byte(config), 0o600))
	proxy := harness.Start(b, "nutcracker", harness.Command(nutcracker, "-c", path, "-o", "/dev/stderr", "-a", "127.0.0.1", "-s", strconv.Itoa(port+1)))
	proxy.WaitListening(s.addr)
	s.processes = append(s.processes, proxy)
	return s
}

// cpuTime sums the time of the system's processes, and of children that they
// have waited for, such as a finished rewrite of the log.
func (b *bench) cpuTime(s *system) (total time.Duration) {
	const tick, firstField, lastField = 10 * time.Millisecond, 11, 14 // utime to cstime, counted after the name
	for _, process := range s.processes {
		stat := b.readProc(process, "stat")
		for _, field := range strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])[firstField : lastField+1] {
			ticks, err := strconv.Atoi(field)
			b.check(err)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

// quiesce waits, for a few seconds at most, until a system has finished what a
// run left behind, so that the next contestant does not share the cores with
// it. It returns the system's CPU time.
func (b *bench) quiesce(s *system) time.Duration {
	const step, mostSteps = 50 * time.Millisecond, 100
	used := b.cpuTime(s)
	for range mostSteps {
		time.Sleep(step)
		before := used
		if used = b.cpuTime(s); used-before < step/2 && !b.hasForked(s) {
			break
		}
	}
	return used
}

func (b *bench) hasForked(s *system) bool {
	return slices.ContainsFunc(s.processes, func(process *harness.Process) bool {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", process.PID())) // not in every kernel
		return len(children) > 0
	})
}

func (b *bench) residentBytes(s *system) (total int) {
	for _, process := range s.processes {
		pages, err := strconv.Atoi(strings.Fields(b.readProc(process, "statm"))[1])
		b.check(err)
		total += pages * os.Getpagesize()
	}
	return total
}

func (b *bench) readProc(process *harness.Process, name string) string {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", process.PID(), name))
	b.check(err)
	return string(content)
}

// once is sync.OnceValue for steps that may fail: a row that fails to start its
// servers does not hand them to the next.
func once(start func() lineup) func() lineup {
	var started lineup
	return func() lineup {
		if started == nil {
			started = start()
		}
		return started
	}
}
