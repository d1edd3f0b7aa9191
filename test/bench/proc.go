package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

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
