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
	length time.Duration // the --length if zero
	// run replaces bench.drive.
	run func(s *system, l load, length time.Duration, earlier sample) sample
	// verify, if set, checks each system after the rounds.
	verify func(*system)
}

func (b *bench) compare(heading string, c contest) {
	const columns = "    per sec  p99 ms  CPU µs |"
	heading += fmt.Sprintf("\n%*s %-27s | %-26s | %-26s | to the better peer\n%*s %s%s%s  speed  less CPU",
		nameWidth, "", "   Flotilla", "  Redis", "  Valkey", nameWidth, "", columns, columns, columns)
	b.row(heading, c.name, func() string { return report(b.measure(c), c.target) })
}

// measure returns each system's medians. Rounds start with a different system
// each, so that none always follows the same rival.
func (b *bench) measure(c contest) []sample {
	if c.run == nil {
		c.run = b.drive
	}
	c.length = cmp.Or(c.length, b.Length)
	systems := c.systems()
	latest, samples := make([]sample, len(systems)), make([][]sample, len(systems))
	for i, s := range systems {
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

// warmUp makes short runs, with no barrier, that find a system's rough rate.
func (b *bench) warmUp(c contest, s *system) sample {
	c.writes = false
	rough := b.drive(s, c.load, 0, sample{})
	rough = b.drive(s, c.load, min(c.length, time.Second)/5, rough)
	b.quiesce(s)
	return rough
}

func median(samples []sample, field func(sample) float64) float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = field(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// report compares Flotilla with the faster peer for speed, and with the
// thriftier one for CPU.
func report(medians []sample, target float64) (line string) {
	for _, m := range medians {
		line += fmt.Sprintf("%11.0f %7.2f %7.2f |", m.perSecond, m.p99Millis, m.cpuMicros)
	}
	own, redis, valkey := medians[0], medians[1], medians[2]
	ratio := own.perSecond / max(redis.perSecond, valkey.perSecond)
	line += fmt.Sprintf(" %5.2fx %8.2fx", ratio, min(redis.cpuMicros, valkey.cpuMicros)/own.cpuMicros)
	if target > 0 {
		line += verdict(ratio >= target, fmt.Sprintf("%gx", target))
	}
	return line
}

func verdict(met bool, target string) string {
	if met {
		return "  meets " + target
	}
	return "  MISSES " + target
}
