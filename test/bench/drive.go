package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const (
	defaultClients = 50
	valueBytes     = 64
	// generatorPatience turns a server that never answers into a failed row.
	generatorPatience = 5 * time.Minute
)

// load is what clients send. Its commands may hold valkey-benchmark's
// placeholders, such as __rand_int__, which is a number below keys.
type load struct {
	commands [][]string
	// depth is how many times the commands are repeated in a pipeline.
	depth     int
	keys      int
	clients   int // defaultClients if zero
	dataBytes int // of __data__; valueBytes if zero
	writes    bool
	// launcher goes before valkey-benchmark, and flags after it.
	launcher, flags []string
}

// sample is one run's result. A barrier does not count as a command.
type sample struct {
	commands  float64
	perSecond float64
	p99Millis float64
	cpuMicros float64
}

// script splits "SET a 1; GET a" into commands.
func script(format string, args ...any) (commands [][]string) {
	for command := range strings.SplitSeq(fmt.Sprintf(format, args...), ";") {
		commands = append(commands, strings.Fields(command))
	}
	return commands
}

func (l load) clientCount() int { return cmp.Or(l.clients, defaultClients) }
func (l load) dataSize() int    { return cmp.Or(l.dataBytes, valueBytes) }
func (l load) perPipeline() int { return l.depth * len(l.commands) }

// pipeline returns all that a client sends before it reads.
func (l load) pipeline(s *system) [][]string {
	commands := slices.Repeat(l.commands, l.depth)
	if l.writes && s.barrier != nil {
		commands = append(commands, s.barrier)
	}
	return commands
}

// commandLine spells the pipeline out as one sequence, because -P would repeat
// the barrier along with each command.
func (b *bench) commandLine(s *system, l load, pipeline [][]string, flags ...string) []string {
	host, port, _ := net.SplitHostPort(s.addr)
	words := slices.Concat(l.launcher, []string{
		b.ValkeyBenchmark, "-h", host, "-p", port, "--csv", "-c", strconv.Itoa(l.clientCount()),
		"-r", strconv.Itoa(max(l.keys, 1)), "-d", strconv.Itoa(l.dataSize()),
	}, s.generatorFlags(), l.flags, flags, []string{"--"})
	for _, command := range pipeline {
		words = append(append(words, command...), ";")
	}
	return words[:len(words)-1]
}

// generate runs valkey-benchmark, which exits with a failure at the first error
// reply, and returns the requests a second and the p99 that it reports.
func (b *bench) generate(words []string) (result sample, err error) {
	var output, complaints strings.Builder
	cmd := harness.Command(words[0], words[1:]...)
	cmd.Stdout, cmd.Stderr = &output, &complaints
	if err = cmd.Start(); err == nil {
		defer time.AfterFunc(generatorPatience+max(b.Soak, b.Length), func() { _ = cmd.Process.Kill() }).Stop()
		err = cmd.Wait()
	}
	if err != nil {
		return result, fmt.Errorf("valkey-benchmark: %w: %s", err, strings.TrimSpace(complaints.String()))
	}
	// In cluster mode, a list of the nodes comes first.
	table := output.String()[max(0, strings.Index(output.String(), `"test"`)):]
	reader := csv.NewReader(strings.NewReader(table))
	reader.LazyQuotes = true
	lines, err := reader.ReadAll()
	if err != nil || len(lines) != 2 || !slices.Contains(lines[0], "rps") || !slices.Contains(lines[0], "p99_latency_ms") {
		return result, fmt.Errorf("cannot read valkey-benchmark's output: %.500q", table)
	}
	if result.perSecond, err = strconv.ParseFloat(lines[1][slices.Index(lines[0], "rps")], 64); err == nil {
		result.p99Millis, err = strconv.ParseFloat(lines[1][slices.Index(lines[0], "p99_latency_ms")], 64)
	}
	return result, err
}

// drive runs valkey-benchmark for about length. Its --duration is in whole
// seconds, so a shorter run goes by count, at the rate of an earlier one. A run
// with a barrier never does: its last WAITAOF may wait up to a second for the
// replicas' periodic report, which would halve the peers' rate.
func (b *bench) drive(s *system, l load, length time.Duration, earlier sample) sample {
	const fastest = 10e6 // a run too short for the generator's clock reports infinity
	pipeline := l.pipeline(s)
	if length < time.Second && len(pipeline) == l.perPipeline() {
		commands := min(earlier.perSecond, fastest) * length.Seconds()
		return b.driveCount(s, l, max(int(commands)/l.perPipeline(), 4*l.clientCount()))
	}
	seconds := max(1, math.Round(length.Seconds()))
	result := b.driveWith(s, l, "--duration", fmt.Sprint(seconds))
	result.commands = result.perSecond * seconds
	return result
}

func (b *bench) driveCount(s *system, l load, pipelines int) sample {
	result := b.driveWith(s, l, "-n", strconv.Itoa(pipelines*len(l.pipeline(s))))
	result.commands = float64(pipelines * l.perPipeline())
	return result
}

func (b *bench) driveWith(s *system, l load, flags ...string) sample {
	pipeline := l.pipeline(s)
	result, err := b.generate(b.commandLine(s, l, pipeline, flags...))
	b.check(err)
	result.perSecond *= float64(l.perPipeline()) / float64(len(pipeline))
	return result
}

// fill runs commands once for each number below n, in place of __rand_int__.
func (b *bench) fill(n int, commands [][]string, systems ...*system) {
	b.fillWith(load{commands: commands, keys: n, clients: 8, depth: 500}, systems...)
}

// fillWith is fill with any load. It loads the systems at the same time.
func (b *bench) fillWith(l load, systems ...*system) {
	var generators errgroup.Group
	for _, s := range systems {
		generators.Go(func() error {
			_, err := b.generate(b.commandLine(s, l, l.commands, "--sequential", "-P", strconv.Itoa(l.depth), "-n", strconv.Itoa(l.keys*len(l.commands))))
			return err
		})
	}
	b.check(generators.Wait())
}

// padded writes a number as valkey-benchmark does.
func padded(n int) string { return fmt.Sprintf("%012d", n) }
