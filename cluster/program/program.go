// Package program runs the units of a protocol.Program: a command, a script or
// a whole transaction. It is the same whether the keys are those of one shard,
// at its leader, or those of many, behind a coordinator.
package program

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/cluster/locks"
	"github.com/flotilla-cache/flotilla/cluster/overdue"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/script"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// Space runs data commands tentatively.
type Space interface {
	// Run runs c and writes its reply. It returns a Wait if c would block. After
	// an error the unit's changes must be dropped.
	Run(c *fsm.Command, db int, out *resp.Writer) (*command.Wait, error)
	// Now returns the time, in Unix milliseconds, that stands still for the unit.
	Now() int64
}

// Stopped is the error of a unit that did not run, and may elsewhere or later.
type Stopped fsm.Stop

func (s Stopped) Error() string { return fmt.Sprintf("stopped for reason %d", fsm.Stop(s)) }

// Errors of a unit.
var (
	// ErrDropped means that the unit has its reply, and must change nothing.
	ErrDropped = errors.New("the unit was dropped")
	// ErrTooLarge is the reply to a unit that is too large to log or to answer.
	ErrTooLarge error = command.Error("ERR the writes or replies of one transaction or script are limited to 960 MiB: none of its writes were applied")
	// ErrDiskFull is the reply to a unit that writes to a shard whose log cannot grow.
	ErrDiskFull error = command.Error("MISCONF the disks of most replicas of this shard are full: writes are refused until there is room, and this one was not applied")
)

// Environment is what units need beside keys.
type Environment struct {
	Table   *command.Table
	Catalog *catalog.Catalog
	Bus     *bus.Bus
	Stats   *stats.Node
	Overdue *overdue.Board
	Logger  *slog.Logger
	// MemorySpent reports whether every shard is full.
	MemorySpent func() bool
	// RequestTimeout sets the time limits of scripts.
	RequestTimeout time.Duration
}

// OutOfMemory reports whether whatever needs memory should be refused before it starts.
func (e *Environment) OutOfMemory() bool {
	return e.Catalog.View().Policy == keyspace.NoEviction && e.MemorySpent()
}

// Service answers a command that only a proxy can, such as INFO, for a script.
type Service func(c *fsm.Command, out *resp.Writer)

// Interpreter runs units one after another.
type Interpreter struct {
	Environment
	// Serve is nil at a shard's leader, which sends such units Elsewhere.
	Serve Service

	runner *script.Runner
	host   scriptHost
	// calls are those of the unit's scripts. They count unless it has to run again.
	calls          stats.Tally
	monitoredBytes int
	warden         warden

	space   Space
	program *protocol.Program
	outcome *protocol.Outcome
}

// Run runs a unit of p and adds to out. After any error the caller drops the
// unit's changes. The error is ErrDropped, a Stopped, or one of the space's own;
// with all but the first, out is as it was.
func (in *Interpreter) Run(space Space, p *protocol.Program, unit []fsm.Command, out *protocol.Outcome) error {
	in.space, in.program, in.outcome, in.monitoredBytes = space, p, out, 0
	replies, messages := out.Len(), len(out.Messages)
	denials := len(out.Denials)
	err := in.runUnit(unit)
	if err == nil {
		in.recordCalls()
		return nil
	}
	in.calls.Clear()
	out.Truncate(replies)
	out.Messages, out.Wait = out.Messages[:messages], nil
	if !isLimit(err) {
		out.Denials = out.Denials[:denials]
		return err
	}
	Refuse(p, out, err)
	return ErrDropped
}

// Refuse gives a unit that changed nothing an error as its whole reply.
func Refuse(p *protocol.Program, out *protocol.Outcome, err error) {
	if p.Atomic {
		var refusal resp.Writer
		refusal.Error("EXECABORT Transaction discarded because of: " + err.Error())
		out.Refusal = refusal.Buf
		return
	}
	out.Replies.Error(err.Error())
	out.EndReply()
}

func isLimit(err error) bool {
	for _, limit := range []error{
		fsm.ErrOutOfMemory, fsm.ErrSequencesSuspended, fsm.ErrSequencesVolatile,
		ErrTooLarge, ErrDiskFull, script.ErrTimeLimit, script.ErrMemoryLimit, script.ErrKilled, script.ErrInternal,
	} {
		if errors.Is(err, limit) {
			return true
		}
	}
	return false
}

func (in *Interpreter) runUnit(unit []fsm.Command) (err error) {
	db, out := in.program.DB, in.outcome
	start := len(out.Replies.Buf)
	for i := range unit {
		if c := &unit[i]; IsScript(c) {
			err = in.runScript(c, db)
		} else {
			out.Wait, err = in.runCommand(c, &db, &out.Replies)
		}
		if err != nil {
			return err
		}
		if out.EndReply(); len(out.Replies.Buf)-start > fsm.MaxReplyBytes {
			return ErrTooLarge
		}
	}
	return nil
}

func (in *Interpreter) runCommand(c *fsm.Command, db *int, out *resp.Writer) (*command.Wait, error) {
	if c.Spec.Run != nil {
		return in.space.Run(c, *db, out)
	}
	switch {
	case c.Spec.Name == "select":
		Select(c, db, out)
	case c.Spec.Name == "time":
		WriteTime(in.space.Now()*1000, out)
	case IsPublish(c):
		in.publish(c, out)
	case in.Serve == nil:
		return nil, Stopped(fsm.Elsewhere)
	default:
		in.Serve(c, out)
	}
	return nil, nil
}

// publish keeps a message until the unit has committed.
func (in *Interpreter) publish(c *fsm.Command, out *resp.Writer) {
	message := MessageOf(c)
	message.Channel, message.Payload = append([]byte(nil), message.Channel...), append([]byte(nil), message.Payload...)
	in.outcome.Messages = append(in.outcome.Messages, message)
	in.host.keptBytes += len(message.Channel) + len(message.Payload) + messageOverheadBytes
	out.Count(in.Bus.Receivers(message))
}

// IsPublish reports whether c is PUBLISH or SPUBLISH.
func IsPublish(c *fsm.Command) bool { return c.Spec.Name == "publish" || c.Spec.Name == "spublish" }

// MessageOf returns what a PUBLISH or SPUBLISH sends.
func MessageOf(c *fsm.Command) bus.Message {
	message := bus.Message{Space: bus.Channels, Channel: c.Args[1], Payload: c.Args[2]}
	if c.Spec.Name == "spublish" {
		message.Space = bus.ShardChannels
	}
	return message
}

// Select is the SELECT command.
func Select(c *fsm.Command, db *int, out *resp.Writer) {
	n, err := command.ParseDB(c.Args[1])
	if err != nil {
		out.Error(err.Error())
		return
	}
	*db = n
	out.OK()
}

// WriteTime writes the reply to TIME.
func WriteTime(unixMicros int64, out *resp.Writer) {
	out.Array(2)
	out.BulkInt(unixMicros / 1e6)
	out.BulkInt(unixMicros % 1e6)
}

// Unit returns the n-th unit of p, given the commands that the earlier ones have left.
func Unit(p *protocol.Program, n int, left []fsm.Command) []fsm.Command {
	switch {
	case n < len(p.Lengths):
		return left[:min(p.Lengths[n], uint64(len(left)))]
	case p.Atomic:
		return left
	}
	return left[:1]
}

// ReadOnly reports whether a unit can write nothing.
func ReadOnly(unit []fsm.Command) bool {
	for i := range unit {
		if c := &unit[i]; c.Spec.Is(command.Write) || IsScript(c) && !c.Spec.Is(command.ReadOnly) {
			return false
		}
	}
	return true
}

// ClaimOf returns the locks that a unit is known to need, all in one shard.
func ClaimOf(unit []fsm.Command, watched []protocol.Key) locks.Claim {
	claim := locks.Claim{Shared: ReadOnly(unit)}
	for i := range unit {
		c := &unit[i]
		claim.All = claim.All || spread.Sweeps(c)
		for k := range c.Keys {
			claim.Keys = append(claim.Keys, string(c.Key(k)))
		}
	}
	for _, key := range watched {
		claim.Keys = append(claim.Keys, key.Name)
	}
	return claim
}
