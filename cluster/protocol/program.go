package protocol

import (
	"bytes"
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/cluster/acl"
	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Key is a key in a database.
type Key struct {
	DB   int
	Name string
}

func appendKeys(dst []byte, keys []Key) []byte {
	dst = wire.AppendCount(dst, len(keys))
	for _, key := range keys {
		dst = key.appendTo(dst)
	}
	return dst
}

func (k Key) appendTo(dst []byte) []byte { return wire.AppendBytes(append(dst, byte(k.DB)), k.Name) }

func readKey(in *wire.Reader) Key { return Key{int(in.Byte()) % keyspace.Databases, in.Text()} }

// Watch is keys that a connection watches.
type Watch struct {
	// ID is unique on the connection's node.
	ID   uint64
	Keys []Key
}

// AppendTo appends the watch's encoding.
func (w *Watch) AppendTo(dst []byte) []byte {
	return appendKeys(binary.AppendUvarint(dst, w.ID), w.Keys)
}

// ReadWatch reads what AppendTo wrote.
func ReadWatch(in *wire.Reader) Watch { return Watch{in.Uvarint(), wire.ReadList(in, readKey)} }

// Program is a run that is tried out before it is logged. Beside data commands
// it may hold scripts and SELECT.
type Program struct {
	fsm.Run
	// Atomic makes all commands one unit, as EXEC does. Without it, each is its own.
	Atomic bool
	// Lengths, if set, cuts the commands of an atomic program into several units. A
	// Refusal is then that of the first unit without replies, and the rest have not run.
	Lengths []uint64
	// Polite makes a blocking command wait until older waiters have been served.
	Polite bool
	// Tracked asks for the keys that scripts read.
	Tracked bool
	// Exempt lets commands run when memory is full, as those of a script that has begun to write.
	Exempt bool
	// Watch aborts an atomic program if one of its keys has changed.
	Watch Watch
	// Permissions are the caller's, for its scripts. Empty allows everything.
	Permissions string
}

// AppendTo appends the program's encoding.
func (p *Program) AppendTo(dst []byte) []byte {
	dst = wire.AppendBool(wire.AppendNumbers(wire.AppendBool(p.Run.AppendTo(dst), p.Atomic), p.Lengths), p.Polite)
	return wire.AppendBytes(p.Watch.AppendTo(wire.AppendBool(wire.AppendBool(dst, p.Tracked), p.Exempt)), p.Permissions)
}

// ReadProgram reads what AppendTo wrote, into the decoder's memory.
func ReadProgram(in *wire.Reader, decoder *fsm.Decoder) Program {
	return Program{decoder.Run(in), in.Bool(), wire.ReadNumbers[uint64](in), in.Bool(), in.Bool(), in.Bool(), ReadWatch(in), in.Text()}
}

// Outcome is what became of a program.
type Outcome struct {
	fsm.Result
	// Refusal, if not empty, is the whole reply to an atomic program that
	// changed nothing.
	Refusal []byte
	// Wait is set if the last command would block.
	Wait *command.Wait
	// Messages are those that scripts published. The caller sends them.
	Messages []bus.Message
	// Reads are the keys that the scripts of a tracked program read.
	Reads []string
	// Denials are the commands that scripts were not allowed, for ACL LOG.
	Denials []acl.Denial
}

// Reset empties the outcome, for replies in the given protocol.
func (o *Outcome) Reset(version resp.Version) {
	o.Result.Reset(version)
	o.Refusal, o.Wait, o.Messages, o.Reads, o.Denials = nil, nil, nil, nil, nil
}

// RefuseWatched gives the reply of an EXEC whose watched keys have changed.
func (o *Outcome) RefuseWatched() {
	w := resp.Writer{Version: o.Replies.Version}
	w.NullArray()
	o.Refusal = w.Buf
}

// AppendTo appends the outcome's encoding.
func (o *Outcome) AppendTo(dst []byte) []byte {
	dst = wire.AppendBool(wire.AppendBytes(o.Result.AppendTo(dst), o.Refusal), o.Wait != nil)
	if o.Wait != nil {
		dst = append(binary.AppendVarint(dst, o.Wait.TimeoutMillis), byte(o.Wait.Type))
		dst = wire.AppendBytes(wire.AppendStrings(dst, o.Wait.RetryArgs), o.Wait.Group)
	}
	dst = wire.AppendCount(dst, len(o.Messages))
	for _, m := range o.Messages {
		dst = wire.AppendBytes(wire.AppendBytes(append(dst, byte(m.Space)), m.Channel), m.Payload)
	}
	dst = wire.AppendCount(dst, len(o.Denials))
	for _, denial := range o.Denials {
		dst = denial.AppendTo(dst)
	}
	return wire.AppendStrings(dst, o.Reads)
}

// Decode reads what AppendTo wrote, and keeps nothing of the input.
func (o *Outcome) Decode(in *wire.Reader) {
	o.Result.Decode(in)
	o.Refusal, o.Wait = readCopy(in), nil
	if in.Bool() {
		o.Wait = &command.Wait{TimeoutMillis: in.Varint(), Type: keyspace.Type(in.Byte()), RetryArgs: wire.ReadList(in, readCopy), Group: in.Text()}
	}
	o.Messages = wire.ReadList(in, func(in *wire.Reader) bus.Message {
		return bus.Message{Space: bus.Space(in.Byte()), Channel: readCopy(in), Payload: readCopy(in)}
	})
	o.Denials = wire.ReadList(in, acl.ReadDenial)
	o.Reads = in.Strings()
}

func readCopy(in *wire.Reader) []byte { return bytes.Clone(in.Bytes()) }

// Waiter is a blocked command, as one shard knows it.
type Waiter struct {
	// ID is unique on the connection's node.
	ID uint64
	// Client is the connection's cluster-wide id.
	Client uint64
	// Since is when the command began, in Unix nanoseconds. The oldest goes first.
	Since int64
	Keys  []Key
	Type  keyspace.Type
	// Takes says that the command consumes what it finds, so that such waiters
	// must wake in turn.
	Takes bool
	// Crosses says that the command needs several shards.
	Crosses bool
	// Group is the consumer group that a stream's reader takes from.
	Group string
}

// AppendTo appends the waiter's encoding.
func (w *Waiter) AppendTo(dst []byte) []byte {
	dst = appendKeys(binary.AppendVarint(binary.AppendUvarint(binary.AppendUvarint(dst, w.ID), w.Client), w.Since), w.Keys)
	return wire.AppendBytes(wire.AppendBool(wire.AppendBool(append(dst, byte(w.Type)), w.Takes), w.Crosses), w.Group)
}

// ReadWaiter reads what AppendTo wrote.
func ReadWaiter(in *wire.Reader) Waiter {
	return Waiter{in.Uvarint(), in.Uvarint(), in.Varint(), wire.ReadList(in, readKey), keyspace.Type(in.Byte()), in.Bool(), in.Bool(), in.Text()}
}
