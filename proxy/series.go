package proxy

import (
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/wave"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// series is a batch of transactions whose EXEC has been read. Those that follow
// each other in a pipeline wait here, so that they can share a log write.
type series struct {
	wave.Series
	exec  *command.Spec
	bytes int
	// later takes the replies to what follows an EXEC, and starts says where those of each begin.
	later  resp.Writer
	starts []int
}

// continuesSeries reports whether a command can be answered before the series has run.
func (c *conn) continuesSeries(spec *command.Spec) bool {
	return c.batch.kind == execBatch && (spec.Name == "multi" || c.multi.open && (spec.Name == "exec" || !endsQueuing(spec)))
}

// joinsSeries reports whether cmd is the EXEC of a transaction that only touches keys.
func (c *conn) joinsSeries(cmd *fsm.Command) bool {
	t := &c.multi
	return cmd.Spec.Name == "exec" && t.open && !t.doomed && len(t.queued) > 0 && t.bytes < fsm.RecordBytes &&
		!c.data.Watching() && c.reply != &c.muted && c.tracking.tracker == nil &&
		!c.data.Bus.Wanted(bus.Monitors) && !c.data.OutOfMemory() &&
		!slices.ContainsFunc(t.queued, func(queued fsm.Command) bool { return !isData(queued.Spec) || c.screened && !c.passes(&queued) })
}

func (c *conn) addToSeries(exec *command.Spec) {
	s := &c.batch.series
	s.Add(c.multi.queued)
	s.exec, s.bytes, s.starts = exec, s.bytes+c.multi.bytes, append(s.starts, len(s.later.Buf))
	s.later.Version = c.data.Version
	c.batch.kind, c.reply, c.multi = execBatch, &s.later, transaction{}
	if len(s.Commands) >= c.held.batchCommands || s.bytes >= fsm.RecordBytes {
		c.runBatch()
	}
}

func (c *conn) runSeries() {
	s := c.batch.series
	c.batch.series, c.batch.kind, c.reply = series{}, unbatched, &c.replies
	starts := append(s.starts, len(s.later.Buf)) //nolint:gocritic // s is a copy that ends here
	answer := func(queued []fsm.Command, ended wave.Ending) {
		c.writeExecReply(queued, nil, ended)
		c.observed.tally.Note(s.exec, ended.Refusal)
		c.reply.Raw(s.later.Buf[starts[0]:starts[1]])
		c.sendIfLarge()
		starts = starts[1:]
	}
	for left := s.Commands; len(left) > 0 && c.begin(left); left = s.Commands {
		c.data.ExecNext(&s.Series, answer)
		c.end(left[:len(left)-len(s.Commands)])
	}
}
