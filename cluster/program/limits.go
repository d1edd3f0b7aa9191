package program

import (
	"bytes"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/overdue"
	"github.com/flotilla-cache/flotilla/cluster/script"
)

// An overdue script's command is shown this far.
const (
	shownArgs     = 32
	shownArgBytes = 128
)

// newRunner derives the time limits from the request timeout. A leader does
// nothing else while it runs a script, so that must end before its clients give
// up. A coordinator holds only keys, and its calls take round trips.
func (in *Interpreter) newRunner() *script.Runner {
	options := script.Options{TimeLimit: in.RequestTimeout * 4 / 5, Progress: in.noteProgress, Logger: in.Logger}
	if options.WallTimeLimit = options.TimeLimit; in.Serve != nil {
		options.WallTimeLimit = 2 * in.RequestTimeout
	}
	return script.NewRunner(options)
}

func (in *Interpreter) noteProgress(elapsed time.Duration) {
	h := &in.host
	if h.notice != nil {
		h.notice.Renew(elapsed)
		return
	}
	if threshold := in.Catalog.View().BusyThresholdMillis; threshold == 0 || elapsed.Milliseconds() <= threshold {
		return
	}
	s := overdue.Script{Elapsed: elapsed}
	if isFunctionCall(h.running) {
		s.Function = string(h.running.Args[1])
	}
	for _, arg := range h.running.Args[:min(len(h.running.Args), shownArgs)] {
		s.Command = append(s.Command, bytes.Clone(arg[:min(len(arg), shownArgBytes)]))
	}
	h.notice = in.Overdue.Post(s, in.runner.Kill)
}
