// Package harness runs real Flotilla, Redis and Valkey processes on loopback
// for tests and benchmarks. Whatever it starts ends with the test that asked
// for it, and shows the end of its log if that test failed.
//
// Functions that take a T fail the test themselves, so call them from the
// test's own goroutine. Those that return an error are safe anywhere.
package harness

import "time"

// Patience bounds every wait. It is far above what anything should take: it
// turns a hang into a failure, and measures nothing.
const Patience = 90 * time.Second

// T is the part of testing.TB that the harness needs, so that a program that
// is not a test can use it too.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Eventually calls check until it returns nil. It fails the test with the last
// error when Patience runs out.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
