package stats

import (
	"bytes"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/fsm/command"
)

// maxCodeBytes is how far Redis looks for the end of an error's first word.
const maxCodeBytes = 32

// Tally notes how commands went, until a Stripe records them. It is for one
// goroutine, and its zero value is empty.
type Tally struct {
	runs []run
}

// run is adjacent commands that were the same and went the same way.
type run struct {
	// spec is nil for an unknown command.
	spec    *command.Spec
	count   uint64
	outcome outcome
	// code is that of an error reply, or empty.
	code string
}

type outcome uint8

const (
	succeeded outcome = iota
	failed
	rejected
)

// Note notes a command by its reply, which may be empty.
func (t *Tally) Note(spec *command.Spec, reply []byte) {
	if len(reply) > 0 && reply[0] == '-' {
		t.noteError(spec, reply[1:])
	} else if last := len(t.runs) - 1; last >= 0 && t.runs[last].spec == spec && t.runs[last].outcome == succeeded {
		t.runs[last].count++
	} else {
		t.runs = append(t.runs, run{spec: spec, count: 1})
	}
}

func (t *Tally) noteError(spec *command.Spec, text []byte) {
	r := run{spec, 1, failed, codeOf(text)}
	// A script may have met these half way.
	if (r.code == "OOM" || r.code == "MISCONF" || r.code == "UNAVAILABLE") && !spec.Is(command.Script) {
		r.outcome = rejected
	}
	t.runs = append(t.runs, r)
}

// Reject notes a command that was refused before it ran. Its spec may be nil.
func (t *Tally) Reject(spec *command.Spec, cause error) {
	t.runs = append(t.runs, run{spec, 1, rejected, codeOf([]byte(cause.Error()))})
}

// PassOn says that the last command's error, if it had one, became a script's
// own reply. It will be counted as that.
func (t *Tally) PassOn() {
	if last := len(t.runs) - 1; last >= 0 {
		t.runs[last].code = ""
	}
}

// Len returns the number of notes, which is at most that of commands.
func (t *Tally) Len() int { return len(t.runs) }

// Clear forgets the notes.
func (t *Tally) Clear() {
	const keptRuns = 4096
	if t.runs = t.runs[:0]; cap(t.runs) > keptRuns {
		t.runs = nil
	}
}

// codeOf returns an error's first word, fit to be part of a line of INFO.
func codeOf(text []byte) string {
	code, _, found := bytes.Cut(text[:min(len(text), maxCodeBytes)], []byte(" "))
	if !found || len(code) == 0 {
		return "ERR"
	}
	return strings.Map(func(r rune) rune {
		if r < '!' || r > '~' || r == '#' || r == ':' {
			return '_'
		}
		return r
	}, string(code))
}

// Untimed is the duration of commands that nobody timed.
const Untimed time.Duration = -1

// Record counts and clears a tally's commands, each of which took the given time.
func (s *Stripe) Record(t *Tally, took time.Duration) {
	errors := false
	s.mu.Lock()
	for i := range t.runs {
		r := &t.runs[i]
		if errors = errors || r.code != ""; r.spec == nil {
			continue
		}
		if s.commands[r.spec.ID] == nil {
			s.commands[r.spec.ID] = new(Command)
		}
		s.commands[r.spec.ID].record(r, took)
	}
	s.mu.Unlock()
	if errors {
		s.node.recordErrors(t.runs)
	}
	t.Clear()
}

func (c *Command) record(r *run, took time.Duration) {
	switch r.outcome {
	case rejected:
		c.Rejected += r.count
		return
	case failed:
		c.Failed += r.count
	}
	if c.Calls += r.count; took != Untimed {
		c.Latency.Observe(took, r.count)
	}
}

func (n *Node) recordErrors(runs []run) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range runs {
		if r.code == "" {
			continue
		}
		if n.errorReplies++; len(n.errors) < maxErrorCodes || n.errors[r.code] > 0 || IsOwnCode(r.code) {
			n.errors[r.code]++
		}
	}
}

// OwnCodes lists the first words of the errors that the server itself gives.
const OwnCodes = "BUSY BUSYGROUP BUSYKEY ERR EXECABORT INVALIDOBJ MISCONF MOVED NOAUTH NOGROUP NOPERM NOPROTO NOSCRIPT NOTBUSY OOM " +
	"SUSPENDED UNAVAILABLE UNBLOCKED UNCERTAIN WRONGPASS WRONGTYPE"

// IsOwnCode reports whether OwnCodes has a code. Any other came from a script,
// and may be made of users' data.
func IsOwnCode(code string) bool {
	for own := range strings.FieldsSeq(OwnCodes) {
		if own == code {
			return true
		}
	}
	return false
}
