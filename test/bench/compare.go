package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const nameWidth = 38

// contest is a row that times one load on each system of a lineup.
type contest struct {
	load
	name    string
	systems func() lineup
	// target is the ratio to the better peer that the project aims for, if any.
	target float64
	// cpuTarget is how many times less CPU a command it aims for, if any.
	cpuTarget float64
	// tailTarget is set if it aims for a p99 no worse than the faster peer's.
	tailTarget bool
	length     time.Duration // the --length if zero
	// prepare, if set, readies each system before the rounds.
	prepare func(*system)
	// run replaces bench.drive, and checks the replies itself.
	run func(s *system, l load, length time.Duration, earlier sample) sample
	// verify, if set, checks each system after the rounds.
	verify func(*system)
}

func (b *bench) compare(heading string, c contest) {
	const columns = "    per sec  p99 ms  CPU µs |"
	heading += fmt.Sprintf("\n%*s %-27s | %-26s | %-26s | to the better peer\n%*s %s%s%s  speed  less CPU",
		nameWidth, "", "   Flotilla", "  Redis", "  Valkey", nameWidth, "", columns, columns, columns)
	b.row(heading, c.name, func() string { return b.report(c, b.measure(c)) })
}

// measure returns each system's medians. Rounds start with a different system
// each, so that none always follows the same rival.
func (b *bench) measure(c contest) []sample {
	inspect := c.run == nil
	if inspect {
		c.run = b.drive
	}
	c.length = cmp.Or(c.length, b.Length)
	systems := c.systems()
	latest, samples := make([]sample, len(systems)), make([][]sample, len(systems))
	for i, s := range systems {
		if c.prepare != nil {
			c.prepare(s)
		}
		latest[i] = b.warmUp(c, s)
	}
	for round := range b.Rounds {
		for turn := range systems {
			i := (round + turn) % len(systems)
			before := b.cpuTime(systems[i])
			latest[i] = c.run(systems[i], c.load, c.length, latest[i])
			latest[i].cpuMicros = (b.quiesce(systems[i]) - before).Seconds() * 1e6 / latest[i].commands
			samples[i] = append(samples[i], latest[i])
		}
	}
	for _, s := range systems {
		if inspect {
			b.inspect(s, c.load)
		}
		if c.verify != nil {
			c.verify(s)
		}
	}
	medians := make([]sample, len(systems))
	for i, runs := range samples {
		medians[i] = sample{
			perSecond: median(runs, func(s sample) float64 { return s.perSecond }),
			p99Millis: median(runs, func(s sample) float64 { return s.p99Millis }),
			cpuMicros: median(runs, func(s sample) float64 { return s.cpuMicros }),
		}
	}
	return medians
}

// warmUp makes short runs, with no barrier and no crowd of clients, that find a system's rough rate.
func (b *bench) warmUp(c contest, s *system) sample {
	c.writes, c.clients = false, min(c.clients, defaultClients)
	rough := c.run(s, c.load, 0, sample{})
	rough = c.run(s, c.load, min(c.length, time.Second)/5, rough)
	b.quiesce(s)
	return rough
}

func median[T any](samples []T, field func(T) float64) float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = field(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// report compares Flotilla with the faster peer for speed, and with the
// thriftier one for CPU.
func (b *bench) report(c contest, medians []sample) (line string) {
	for _, m := range medians {
		line += fmt.Sprintf("%11.0f %7.2f %7.2f |", m.perSecond, m.p99Millis, m.cpuMicros)
	}
	own, peers := medians[0], medians[1:]
	faster := slices.MaxFunc(peers, func(x, y sample) int { return cmp.Compare(x.perSecond, y.perSecond) })
	speed, thrift := own.perSecond/faster.perSecond, min(peers[0].cpuMicros, peers[1].cpuMicros)/own.cpuMicros
	b.record(c.name, speed, c.target)
	line += fmt.Sprintf(" %5.2fx %8.2fx", speed, thrift)
	if c.target > 0 {
		line += verdict(speed >= c.target, fmt.Sprintf("%gx", c.target))
	}
	if c.cpuTarget > 0 {
		line += verdict(thrift >= c.cpuTarget, fmt.Sprintf("%gx less CPU", c.cpuTarget))
	}
	if c.tailTarget {
		line += verdict(own.p99Millis <= faster.p99Millis, "the peer's p99")
	}
	return line
}

func verdict(met bool, target string) string {
	if met {
		return "  meets " + target
	}
	return "  MISSES " + target
}
