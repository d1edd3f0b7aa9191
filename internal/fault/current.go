//go:build faults

package fault

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const pollInterval = 20 * time.Millisecond

// watched follows the plan for as long as the process lives.
var watched = sync.OnceValue(func() *atomic.Pointer[Plan] {
	var current atomic.Pointer[Plan]
	read := func() {
		var plan Plan
		if data, err := os.ReadFile(os.Getenv(Variable)); err == nil {
			_ = json.Unmarshal(data, &plan) // Save wrote it whole
		}
		current.Store(&plan)
	}
	read()
	go func() {
		for range time.Tick(pollInterval) {
			read()
		}
	}()
	return &current
})

// Current returns this process's plan.
func Current() Plan { return *watched().Load() }

// Reach kills the process, or holds the caller up, if its plan names the point.
func Reach(point string) {
	if Current().CrashAt == point {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
	if Current().HoldAt == point {
		fmt.Fprintln(os.Stderr, Holding+point)
	}
	for Current().HoldAt == point {
		time.Sleep(pollInterval)
	}
}
