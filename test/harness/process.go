package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// logLinesShown is how much of each log a failed test prints.
const logLinesShown = 80

// Process is a running program, with both its outputs in one log.
type Process struct {
	t       T
	name    string
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	awaited bool
}

// Command prepares a program whose environment is the test's without any
// FLOTILLA_ setting, and which on Linux cannot outlive the test.
func Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "FLOTILLA_") })
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

// Start runs cmd, which Command made, until the test ends. The test fails if
// the process ends without having been waited for, or reports a data race.
func Start(t T, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, name: name, cmd: cmd, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	must(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	started := make(chan error)
	go p.run(started)
	must(t, <-started)
	t.Cleanup(p.cleanUp)
	return p
}

// Run runs cmd to its end, and returns its output and exit code.
func Run(t T, cmd *exec.Cmd) (output string, code int) {
	t.Helper()
	p := Start(t, filepath.Base(cmd.Path), cmd)
	code = p.Wait()
	return p.Log(), code
}

func (p *Process) run(started chan<- error) {
	// Linux signals a child when the thread that started it ends, so keep that
	// thread for as long as the child lives.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // the outcome is in ProcessState
	}
}

func (p *Process) cleanUp() {
	if !p.Running() && !p.awaited {
		p.t.Errorf("%s ended by itself: %v", p.name, p.cmd.ProcessState)
	}
	p.Kill()
	log := p.Log()
	for _, marker := range []string{"WARNING: DATA RACE", "panic: ", "fatal error: "} {
		if at := strings.Index(log, marker); at >= 0 {
			p.t.Errorf("%s reported:\n%.6000s", p.name, log[at:])
		}
	}
	if p.t.Failed() {
		lines := strings.SplitAfter(log, "\n")
		p.t.Logf("log of %s (pid %d):\n%s", p.name, p.PID(), strings.Join(lines[max(0, len(lines)-logLinesShown):], ""))
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Log returns all that the process has printed.
func (p *Process) Log() string {
	p.t.Helper()
	log, err := os.ReadFile(p.logPath)
	must(p.t, err)
	return string(log)
}

// Signal sends a signal and does not wait for its effect.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("sending %q to %s: %v", signal, p.name, err)
	}
}

// Wait waits for the process to end, and returns its exit code: -1 if a signal
// ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	p.awaited = true
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s has not ended after %v", p.name, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process with SIGKILL, unless it has ended already.
func (p *Process) Kill() {
	p.t.Helper()
	_ = p.cmd.Process.Kill() // fails only if it has ended
	p.Wait()
}

// Pause freezes the process with SIGSTOP. Its sockets stay open.
func (p *Process) Pause() { p.t.Helper(); p.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.t.Helper(); p.Signal(syscall.SIGCONT) }

// Terminate sends SIGTERM, and fails the test unless a clean exit follows.
func (p *Process) Terminate() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if p.Wait() != 0 {
		p.t.Fatalf("%s answered SIGTERM with %v", p.name, p.cmd.ProcessState)
	}
}

// Await is Eventually, but fails at once if the process ends.
func (p *Process) Await(what string, check func() error) {
	p.t.Helper()
	Eventually(p.t, p.name+" "+what, func() error {
		if !p.Running() {
			p.t.Fatalf("%s ended (%v) while the test waited for it %s", p.name, p.cmd.ProcessState, what)
		}
		return check()
	})
}

// AwaitLog waits until the process has logged text so many times.
func (p *Process) AwaitLog(text string, times int) {
	p.t.Helper()
	p.Await("to log "+text, func() error {
		if logged := strings.Count(p.Log(), text); logged < times {
			return fmt.Errorf("it has done so %d times", logged)
		}
		return nil
	})
}
