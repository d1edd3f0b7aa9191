package main

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// system is one contestant: the processes that together serve an address.
type system struct {
	addr      string
	processes []*harness.Process
	// barrier follows each pipeline of writes, to make them durable.
	barrier []string
	// trust is set if addr speaks TLS.
	trust *certificate
	// members are set if clients route by slot: the address of every server.
	members []string
	cluster *harness.Cluster // nil for a peer
}

func (s *system) generatorFlags() []string {
	switch {
	case s.trust != nil:
		return []string{"--tls", "--cacert", s.trust.path}
	case s.members != nil:
		return []string{"--cluster"}
	}
	return nil
}

func (b *bench) dial(s *system) *harness.Conn {
	conn := harness.Dial(b, s.addr)
	if s.trust != nil {
		conn.Conn = tls.Client(conn.Conn, s.trust.client)
	}
	return conn
}

// lineup is Flotilla, then Redis, then Valkey.
type lineup []*system

// against starts Flotilla's rivals with start, which is given a server's path.
func (b *bench) against(flotilla *system, start func(program string) *system) lineup {
	return lineup{flotilla, start(b.Redis), start(b.Valkey)}
}

func (b *bench) clusterOptions(nodes, shards int, flags ...string) harness.Options {
	return harness.Options{Nodes: nodes, Flags: append(flags, "--shards", strconv.Itoa(shards)), Binary: b.Flotilla}
}

func (b *bench) flotilla(nodes, shards int, flags ...string) *system {
	return systemOf(harness.StartCluster(b, b.clusterOptions(nodes, shards, flags...)))
}

func systemOf(cluster *harness.Cluster) *system {
	s := &system{addr: cluster.Nodes[0].Addr, cluster: cluster}
	for _, node := range cluster.Nodes {
		s.processes = append(s.processes, node.Process)
	}
	return s
}

// behindProxy returns Flotilla as it is reached through a new `flotilla proxy`.
func (b *bench) behindProxy(s *system) *system {
	port := harness.FreePorts(b, 3)
	proxy := harness.Start(b, "proxy", harness.Command(b.Flotilla, "proxy", "--join", s.cluster.Nodes[0].PeerAddr,
		"--listen", harness.Loopback(port), "--peer-listen", harness.Loopback(port+1), "--http-listen", harness.Loopback(port+2)))
	proxied := &system{addr: harness.Loopback(port), processes: append(slices.Clone(s.processes), proxy), cluster: s.cluster}
	proxy.WaitListening(proxied.addr)
	b.awaitKeys(proxied, int(b.dial(s).Must("DBSIZE").Int))
	return proxied
}

func (b *bench) server(command []string, flags ...string) *system {
	server := harness.StartRedis(b, command, flags...)
	return &system{addr: server.Addr, processes: []*harness.Process{server.Process}}
}

func (b *bench) plainServer(program string) *system { return b.bareServer(program) }

// bareServer starts a server that keeps nothing on disk.
func (b *bench) bareServer(program string, flags ...string) *system {
	return b.server([]string{program}, flags...)
}

// syncedServer starts a server that, as Flotilla does, syncs before it answers.
func (b *bench) syncedServer(program string, flags ...string) *system {
	return b.server([]string{program}, append(flags, "--appendonly", "yes", "--appendfsync", "always")...)
}

// singles starts one node, and one server of each peer at the same durability.
func (b *bench) singles() lineup {
	return b.against(b.flotilla(1, 1), func(program string) *system {
		// Rewriting the large values of earlier rows would be charged to later ones.
		return b.syncedServer(program, "--auto-aof-rewrite-percentage", "0")
	})
}

// primaryFlags never cut a replica off for falling behind: a resynchronisation
// would be measured in place of the load.
func primaryFlags() []string {
	return []string{"--repl-diskless-sync-delay", "0", "--client-output-buffer-limit", "replica 0 0 0"}
}

func replicaFlags(primary *system) []string {
	host, port, _ := strings.Cut(primary.addr, ":")
	return []string{"--replicaof", host, port}
}

// replicated starts a primary with two replicas.
func (b *bench) replicated(start func(flags ...string) *system) *system {
	s := start(primaryFlags()...)
	for range 2 {
		s.processes = append(s.processes, start(replicaFlags(s)...).processes...)
	}
	b.awaitText(s, "state=online", 2, "INFO", "replication")
	return s
}

func (b *bench) asynchronous(program string) *system {
	return b.replicated(func(flags ...string) *system { return b.bareServer(program, flags...) })
}

func (b *bench) durable(program string) *system {
	return b.withBarrier(b.replicated(func(flags ...string) *system { return b.syncedServer(program, flags...) }))
}

func (b *bench) withBarrier(s *system) *system {
	s.barrier = strings.Fields("WAITAOF 1 1 0")
	conn := b.dial(s)
	conn.Must("SET", "ready", "1")
	conn.Expect("[1 2]", "WAITAOF", "1", "2", "0")
	return s
}

// awaitText waits until the reply to command has text in it so many times.
func (b *bench) awaitText(s *system, text string, times int, command ...string) {
	conn := b.dial(s)
	defer conn.Close()
	harness.Eventually(b, fmt.Sprintf("%d of %q from %q", times, text, command), func() error {
		reply, err := conn.Do(command...)
		if got := harness.Format(reply); err == nil && strings.Count(got, text) != times {
			return fmt.Errorf("%s says %s", s.addr, got)
		}
		return err
	})
}

// awaitKeys waits until a system has loaded its data.
func (b *bench) awaitKeys(s *system, keys int) { b.awaitText(s, strconv.Itoa(keys), 1, "DBSIZE") }

// statistic returns a field of INFO stats.
func (b *bench) statistic(s *system, name string) (value int) {
	_, rest, _ := strings.Cut(string(b.dial(s).Must("INFO", "stats").Text), "\n"+name+":")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		b.Fatalf("reading %s of %s: %v", name, s.addr, err)
	}
	return value
}

// command runs a program to its end, which must be a success.
func (b *bench) command(program string, args ...string) {
	output, code := harness.Run(b, harness.Command(program, args...))
	if code != 0 {
		b.Fatalf("%s %q exited with %d: %s", program, args, code, output[max(0, len(output)-500):])
	}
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

// once is sync.OnceValue for steps that may fail: a row that fails to start its
// servers does not hand them to the next.
func once[T any](start func() T) func() T {
	var started *T
	return func() T {
		if started == nil {
			started = new(start())
		}
		return *started
	}
}
