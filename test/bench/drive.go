package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const (
	defaultClients = 50
	valueBytes     = 64
)

// load is what clients send. Its commands may hold valkey-benchmark's
// placeholders, such as __rand_int__, which is a number below keys.
type load struct {
	commands [][]string
	// depth is how many times the commands are repeated in a pipeline.
	depth   int
	keys    int
	clients int // defaultClients if zero
	writes  bool
	// launcher goes before valkey-benchmark.
	launcher []string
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
func (b *bench) commandLine(addr string, l load, pipeline [][]string, flags ...string) []string {
	host, port, _ := net.SplitHostPort(addr)
	words := slices.Concat(l.launcher, []string{
		b.ValkeyBenchmark, "-h", host, "-p", port, "--csv", "-c", strconv.Itoa(l.clientCount()),
		"-r", strconv.Itoa(max(l.keys, 1)), "-d", strconv.Itoa(valueBytes),
	}, flags, []string{"--"})
	for _, command := range pipeline {
		words = append(append(words, command...), ";")
	}
	return words[:len(words)-1]
}

// generate runs valkey-benchmark, which exits with a failure at the first error
// reply, and returns the requests a second and the p99 that it reports.
func generate(words []string) (result sample, err error) {
	var complaints strings.Builder
	cmd := harness.Command(words[0], words[1:]...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		return result, fmt.Errorf("valkey-benchmark: %w: %s", err, strings.TrimSpace(complaints.String()))
	}
	reader := csv.NewReader(strings.NewReader(string(output)))
	reader.LazyQuotes = true
	lines, err := reader.ReadAll()
	if err != nil || len(lines) != 2 || !slices.Contains(lines[0], "rps") || !slices.Contains(lines[0], "p99_latency_ms") {
		return result, fmt.Errorf("cannot read valkey-benchmark's output: %.500q", output)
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
	result, err := generate(b.commandLine(s.addr, l, pipeline, flags...))
	b.check(err)
	result.perSecond *= float64(l.perPipeline()) / float64(len(pipeline))
	return result
}

// fill runs commands once for each number below n, in place of __rand_int__.
func (b *bench) fill(s *system, n int, commands [][]string) {
	l := load{keys: n, clients: 8}
	_, err := generate(b.commandLine(s.addr, l, commands, "--sequential", "-P", "500", "-n", strconv.Itoa(n*len(commands))))
	b.check(err)
}

// driveToLastReply is drive with clients of our own. valkey-benchmark stops a
// pipeline's clock at its first reply, which leaves out the wait at a barrier.
func (b *bench) driveToLastReply(s *system, l load, length time.Duration, _ sample) sample {
	clients := l.clientCount()
	latencies, failures := make([][]float64, clients), make([]error, clients)
	var running sync.WaitGroup
	end := time.Now().Add(length)
	for i := range clients {
		conn := harness.Dial(b, s.addr)
		running.Go(func() {
			defer conn.Close()
			latencies[i], failures[i] = timePipelines(conn, l.pipeline(s), l.keys, end)
		})
	}
	running.Wait()
	b.check(cmp.Or(failures...))
	all := slices.Sorted(slices.Values(slices.Concat(latencies...)))
	if len(all) == 0 {
		b.Fatalf("no pipeline was answered within %v", length)
	}
	commands := float64(len(all) * l.perPipeline())
	return sample{commands: commands, perSecond: commands / length.Seconds(), p99Millis: all[len(all)*99/100]}
}

// timePipelines returns the time of each pipeline that is answered before end.
func timePipelines(conn *harness.Conn, pipeline [][]string, keys int, end time.Time) (millis []float64, err error) {
	value := strings.Repeat("x", valueBytes)
	var words []string
	for {
		for _, command := range pipeline {
			words = append(words[:0], command...)
			for i, word := range words {
				if word == "__data__" {
					words[i] = value
				} else if prefix, found := strings.CutSuffix(word, "__rand_int__"); found {
					words[i] = prefix + padded(rand.IntN(keys))
				}
			}
			conn.Send(words...)
		}
		start := time.Now()
		if err = conn.Drain(len(pipeline)); err != nil || time.Now().After(end) {
			return millis, err
		}
		millis = append(millis, time.Since(start).Seconds()*1e3)
	}
}

// padded writes a number as valkey-benchmark does.
func padded(n int) string { return fmt.Sprintf("%012d", n) }
