package main

import (
	"fmt"
	"os"
	"slices"
)

// scope stands in for a test, as the harness's owner of processes and folders.
type scope struct {
	root     string
	cleanups []func()
	failed   bool
}

// abandoned is the panic with which Fatalf leaves an attempt.
type abandoned struct{}

func (s *scope) Helper()                {}
func (s *scope) Failed() bool           { return s.failed }
func (s *scope) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *scope) Errorf(format string, args ...any) {
	s.failed = true
	s.Logf(format, args...)
}

func (s *scope) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	panic(abandoned{})
}

func (s *scope) TempDir() string {
	dir, err := os.MkdirTemp(s.root, "")
	s.check(err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *scope) check(err error) {
	if err != nil {
		s.Fatalf("%v", err)
	}
}

// attempt runs work, up to a Fatalf.
func (s *scope) attempt(work func()) {
	defer func() {
		if cause := recover(); cause != nil && cause != (abandoned{}) {
			panic(cause)
		}
	}()
	work()
}

// close ends all that was started. The scope may be used again.
func (s *scope) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		s.attempt(cleanup)
	}
	s.cleanups = nil
}
