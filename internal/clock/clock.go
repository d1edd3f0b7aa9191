//go:build !faults

// Package clock is the wall clock behind expiry, ids and TIME. It may step either
// way, and the fault tests make it. Timeouts and leases use package time instead.
package clock

import "time"

// Now returns the wall-clock time.
func Now() time.Time { return time.Now() }
