//go:build faults

// Package clock is the wall clock, as the fault tests have stepped it.
package clock

import (
	"time"

	"github.com/flotilla-cache/flotilla/internal/fault"
)

// Now returns the wall-clock time, as a test has stepped it.
func Now() time.Time { return time.Now().Add(fault.Current().ClockOffset) }
