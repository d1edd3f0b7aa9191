package proxy

import (
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const (
	// maxBatchCommands keeps one connection from holding a shard for long.
	maxBatchCommands = 1024
	// sendBytes of replies are sent without waiting for the pipeline's end.
	sendBytes = 256 << 10
	// directBytes is the size from which copying a reply costs more than a write of its own.
	directBytes = 64 << 10
	// keptArguments bounds the memory that a connection keeps between requests.
	keptArguments = 8 * maxBatchCommands
)

// batch is the commands that have been read and will run together, all of one
// kind. They point into the connection's input.
type batch struct {
	commands []fsm.Command
	kind     batchKind
	series   series

	args     [][]byte
	keys     []command.KeyPos
	messages []bus.Message
	counts   []int
	ids      []int64
}

type batchKind uint8

const (
	// unbatched commands run alone.
	unbatched batchKind = iota
	dataBatch
	publishBatch
	snowflakeBatch
	// execBatch has its commands in the series.
	execBatch
)

func batchKindOf(cmd *fsm.Command) batchKind {
	switch spec := cmd.Spec; {
	case spec.Is(command.Blocking):
	case isData(spec):
		return dataBatch
	case spec.Is(command.PubSub) && program.IsPublish(cmd):
		return publishBatch
	case len(cmd.Args) == 1 && spec.Name == snowflakeCommand:
		return snowflakeBatch
	}
	return unbatched
}

func (b *batch) parse(parser *resp.Parser, input []byte) (args [][]byte, size int, err error) {
	start := len(b.args)
	b.args, size, err = parser.Next(input, b.args)
	return b.args[start:len(b.args):len(b.args)], size, err
}

// command is fsm.NewCommand in the batch's memory.
func (b *batch) command(spec *command.Spec, args [][]byte) fsm.Command {
	b.keys = slices.Grow(b.keys, min(len(args), keptArguments))
	c := fsm.NewCommand(spec, args, b.keys[len(b.keys):])
	b.keys = b.keys[:min(len(b.keys)+len(c.Keys), cap(b.keys))]
	return c
}

// release frees the memory of commands that have run, for the next.
func (b *batch) release() {
	if cap(b.args) > keptArguments {
		*b = batch{}
	}
	clear(b.args)
	b.args, b.keys = b.args[:0], b.keys[:0]
}

// accept adds a request to the batch if it can, and otherwise runs it in its turn.
func (c *conn) accept(args [][]byte) {
	b := &c.batch
	spec, err := c.data.Table.Lookup(args)
	if c.profile.last = spec; err != nil {
		c.runAlone(&fsm.Command{Spec: spec, Args: args}, err)
		return
	}
	cmd := b.command(spec, args)
	kind := batchKindOf(&cmd)
	if !c.atEase() || kind == unbatched || c.screened && !c.passes(&cmd) {
		alone := cmd // so that only this path allocates
		c.runAlone(&alone, nil)
		return
	}
	if kind != b.kind {
		c.runBatch()
	}
	if b.commands, b.kind = append(b.commands, cmd), kind; len(b.commands) >= c.held.batchCommands {
		c.runBatch()
		b.release()
		c.pace()
	}
}

// isData reports whether a command goes to the shards.
func isData(spec *command.Spec) bool { return spec.Run != nil || spec.Is(command.Script) }

// atEase reports whether the next command needs no treatment of its own.
func (c *conn) atEase() bool {
	return !c.multi.open && !c.onlyListens() && c.replyMode != skipNext && !c.tracking.caching && !c.data.Overdue.Busy()
}

func (c *conn) runBatch() {
	b := &c.batch
	if b.kind == execBatch {
		c.runSeries()
		return
	}
	commands := b.commands
	if b.commands = commands[:0]; len(commands) == 0 || !c.begin(commands) {
		return
	}
	switch b.kind {
	case publishBatch:
		c.runHere(commands, (*conn).publish)
	case snowflakeBatch:
		c.runHere(commands, (*conn).snowflakeEach)
	default:
		c.runData(commands)
	}
	c.end(commands)
}

// runHere runs a batch that needs no shard. run returns the error that it gave
// as every reply, or nil.
func (c *conn) runHere(commands []fsm.Command, run func(*conn, []fsm.Command) []byte) {
	c.tellMonitors(commands)
	failure := run(c, commands)
	for i := range commands {
		c.observed.tally.Note(commands[i].Spec, failure)
	}
}

func (c *conn) runData(commands []fsm.Command) {
	if c.tracking.tracker != nil {
		defer c.trackReads(commands)()
		defer c.gatherBroadcasts()()
	}
	c.tellMonitors(commands)
	c.data.Run(commands)
}

// Reply implements wave.Connection.
func (c *conn) Reply(cmd *fsm.Command, reply []byte) {
	c.observed.tally.Note(cmd.Spec, reply)
	if len(reply) >= directBytes && c.reply == &c.replies && !c.nested {
		c.check(c.out.SendWith(&c.replies, reply))
		return
	}
	c.reply.Raw(reply)
	c.sendIfLarge()
}

func (c *conn) sendIfLarge() {
	if len(c.reply.Buf) < sendBytes {
		return
	}
	c.muted.Buf = nil
	if c.charge(); !c.nested {
		c.check(c.out.Send(&c.replies))
	}
}
