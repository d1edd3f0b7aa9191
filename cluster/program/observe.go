package program

import (
	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/cluster/trace"
)

const (
	// maxNotes bounds the memory in which a unit's calls wait to be counted.
	maxNotes = 4096
	// maxMonitoredBytes is how much of a unit's calls MONITOR shows. It is not
	// charged to the script, which must run the same whether it is watched or not.
	maxMonitoredBytes = 4 << 20
)

// observe counts the command that a script has just called, and keeps its line
// for any monitors until the unit has committed.
func (h *scriptHost) observe() {
	in := h.in
	if in.calls.Len() >= maxNotes {
		in.recordCalls()
	}
	in.calls.Note(h.command.Spec, h.reply.Buf)
	if in.Bus.Wanted(bus.Monitors) && in.monitoredBytes < maxMonitoredBytes {
		before := len(in.outcome.Messages)
		in.outcome.Messages = trace.Append(in.outcome.Messages, &h.command, h.db, "lua")
		for _, line := range in.outcome.Messages[before:] {
			in.monitoredBytes += len(line.Payload) + messageOverheadBytes
		}
	}
}

// passOnError keeps an error that ended a script from being counted twice.
func (in *Interpreter) passOnError(replyStart, earlierNotes int) {
	if reply := in.outcome.Replies.Buf; len(reply) > replyStart && reply[replyStart] == '-' && in.calls.Len() > earlierNotes {
		in.calls.PassOn()
	}
}

func (in *Interpreter) recordCalls() {
	if in.calls.Len() > 0 {
		in.Stats.Stripe().Record(&in.calls, stats.Untimed)
	}
}
