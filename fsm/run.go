package fsm

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// Command is a request that has been looked up in the command table.
type Command struct {
	Spec *command.Spec
	Args [][]byte
	Keys []command.KeyPos
	// Slot is that of the first key, if there is one.
	Slot slots.Slot
}

// NewCommand finds the keys of args, which must fit spec's arity. Their
// positions go in scratch if it has room.
func NewCommand(spec *command.Spec, args [][]byte, scratch []command.KeyPos) Command {
	c := Command{Spec: spec, Args: args}
	c.setKeys(spec.Keys(args, scratch[:0]))
	return c
}

func (c *Command) setKeys(keys []command.KeyPos) {
	if c.Keys = keys; len(keys) > 0 {
		c.Slot = slots.Of(c.Key(0))
	}
}

// Key returns the command's i-th key.
func (c *Command) Key(i int) []byte { return c.Args[c.Keys[i].Index] }

// KeySlot returns the slot of the command's i-th key.
func (c *Command) KeySlot(i int) slots.Slot {
	if i == 0 {
		return c.Slot
	}
	return slots.Of(c.Key(i))
}

// Request returns the command as an executor takes it.
func (c *Command) Request(db int, now int64, seed uint64) command.Request {
	request := command.Request{Spec: c.Spec, Args: c.Args, DB: db, Now: now, Seed: seed, Slot: c.Slot}
	if len(c.Keys) > 0 {
		request.KeyIndex = c.Keys[0].Index
	}
	return request
}

// AppendTo appends the command's encoding.
func (c *Command) AppendTo(dst []byte) []byte {
	dst = wire.AppendCount(dst, len(c.Args))
	for _, arg := range c.Args {
		dst = wire.AppendLarge(dst, arg)
	}
	return dst
}

// Run is commands of one connection for one shard, which run in order.
type Run struct {
	DB      int
	Version resp.Version
	// NoTouch keeps the reads from counting as uses of their keys.
	NoTouch bool
	// Client is the connection's cluster-wide id.
	Client uint64
	// Since, if not zero, is the AsOf of an earlier read. The commands then do
	// not run: the result only says whether their keys may have changed.
	Since uint64
	// Share is what the sender takes the shard to own. It counts only for commands
	// that visit every shard, which must miss no slot and meet none twice.
	Share    slots.Share
	Commands []Command
}

// AppendTo appends the run's encoding.
func (r *Run) AppendTo(dst []byte) []byte {
	dst = wire.AppendBool(append(dst, byte(r.DB), byte(r.Version)), r.NoTouch)
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, r.Client), r.Since)
	dst = wire.AppendCount(binary.AppendUvarint(dst, uint64(r.Share)), len(r.Commands))
	for i := range r.Commands {
		dst = r.Commands[i].AppendTo(dst)
	}
	return dst
}

// keptArguments bounds what a Decoder keeps after one huge command.
const keptArguments = 1 << 16

// Decoder decodes runs and commands into memory that it reuses: each result is
// valid until the next call.
type Decoder struct {
	Table    *command.Table
	commands []Command
	args     [][]byte
	keys     []command.KeyPos
}

// Run decodes what Run.AppendTo wrote.
func (d *Decoder) Run(in *wire.Reader) Run {
	d.Reset()
	run := Run{DB: readDB(in), Version: resp.Version(in.Byte()), NoTouch: in.Bool(), Client: in.Uvarint(), Since: in.Uvarint(), Share: slots.Share(in.Uvarint())}
	for range in.Count() {
		d.commands = append(d.commands, Command{})
		if d.decode(in, &d.commands[len(d.commands)-1]); in.Err() != nil {
			return Run{}
		}
	}
	run.Commands = d.commands
	return run
}

// Command decodes what Command.AppendTo wrote.
func (d *Decoder) Command(in *wire.Reader) (c Command) {
	d.Reset()
	d.decode(in, &c)
	return c
}

// Reset lets go of the last input, which may be large.
func (d *Decoder) Reset() {
	clear(d.args)
	d.commands, d.args, d.keys = d.commands[:0], d.args[:0], d.keys[:0]
	if cap(d.args) > keptArguments {
		d.commands, d.args, d.keys = nil, nil, nil
	}
}

func (d *Decoder) decode(in *wire.Reader, c *Command) {
	firstArg, firstKey := len(d.args), len(d.keys)
	for range in.Count() {
		d.args = append(d.args, in.Bytes())
	}
	c.Args = d.args[firstArg:len(d.args):len(d.args)]
	if len(c.Args) == 0 {
		in.Fail()
		return
	}
	var err error
	if c.Spec, err = d.Table.Lookup(c.Args); err != nil {
		in.Fail()
		return
	}
	d.keys = c.Spec.Keys(c.Args, d.keys)
	c.setKeys(d.keys[firstKey:])
}

func readDB(in *wire.Reader) int {
	db := int(in.Byte())
	if db > keyspace.HiddenDB {
		in.Fail()
		return 0
	}
	return db
}
