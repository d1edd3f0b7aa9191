//go:build !faults

package fault

// Reach marks a step of a protocol, at which a test can have the process die.
func Reach(string) {}
