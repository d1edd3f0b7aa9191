package fsm

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Stop says why a run ended. Unless it is Uncertain, the commands that have no
// reply certainly did not run. The numbers are part of the stored formats.
type Stop uint8

// The reasons for which a run ends.
const (
	// Done means that every command ran.
	Done Stop = iota
	// Full means that the replies or writes so far are as much as one round carries, or
	// have outdated its verdict on memory.
	Full
	// Moved means that the shard does not own a slot of the next command.
	Moved
	// Locked means that a transaction holds a key of the next command.
	Locked
	// NeedsLog means that the next read must go through the log.
	NeedsLog
	// Changed answers a run with Since: its keys may have changed.
	Changed
	// Elsewhere means that the next command needs more than this shard has.
	Elsewhere
	// Unavailable means that the shard made no progress in time.
	Unavailable
	// Uncertain is Unavailable for commands that may have run.
	Uncertain
	// Yielded means that an older waiter is on its way to the command's keys.
	Yielded
)

const (
	// RoundReplyBytes is how many bytes of replies end a run with Full.
	RoundReplyBytes = 4 << 20
	// RoundOutcomeBytes is the same for all the runs of a batch.
	RoundOutcomeBytes = 32 << 20
	// MaxReplyBytes bounds one reply, which must fit in a frame between nodes.
	MaxReplyBytes = 960 << 20
)

// ErrReplyTooLarge replaces a reply of over MaxReplyBytes.
const ErrReplyTooLarge = "ERR the command ran, but its reply is larger than the limit of 960 MiB"

// Result is what became of a run.
type Result struct {
	Replies resp.Writer
	// Ends holds the offset in Replies at which each reply ends.
	Ends []int
	Stop Stop
	// AsOf is the number of entries that a read saw applied.
	AsOf uint64
}

// Reset empties the result, for replies in the given protocol.
func (r *Result) Reset(version resp.Version) {
	buf := r.Replies.Buf[:0]
	if cap(buf) > RoundReplyBytes/2 {
		buf = nil
	}
	*r = Result{Replies: resp.Writer{Buf: buf, Version: version}, Ends: r.Ends[:0]}
}

// Len returns the number of commands that ran.
func (r *Result) Len() int { return len(r.Ends) }

// Reply returns the reply of the i-th command.
func (r *Result) Reply(i int) []byte { return r.Replies.Buf[r.start(i):r.Ends[i]] }

func (r *Result) start(i int) int {
	if i == 0 {
		return 0
	}
	return r.Ends[i-1]
}

// EndReply marks the end of the reply that was just written.
func (r *Result) EndReply() {
	if start := r.start(r.Len()); len(r.Replies.Buf)-start > MaxReplyBytes {
		r.Replies.Rewind(resp.Mark(start))
		r.Replies.Error(ErrReplyTooLarge)
	}
	r.Ends = append(r.Ends, len(r.Replies.Buf))
}

// Truncate keeps the first n replies, and drops any that is half written.
func (r *Result) Truncate(n int) {
	r.Replies.Rewind(resp.Mark(r.start(n)))
	r.Ends = r.Ends[:n]
}

// AppendTo appends the result's encoding.
func (r *Result) AppendTo(dst []byte) []byte {
	dst = wire.AppendCount(binary.AppendUvarint(append(dst, byte(r.Stop)), r.AsOf), r.Len())
	for i, end := range r.Ends {
		dst = wire.AppendCount(dst, end-r.start(i))
	}
	return wire.Append(dst, r.Replies.Buf)
}

// Decode reads what AppendTo wrote, and copies the replies.
func (r *Result) Decode(in *wire.Reader) {
	r.Reset(r.Replies.Version)
	r.Stop, r.AsOf = Stop(in.Byte()), in.Uvarint()
	end := 0
	for range in.Count() {
		end += in.Count()
		r.Ends = append(r.Ends, end)
	}
	r.Replies.Raw(in.Take(end))
}
