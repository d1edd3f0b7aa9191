// Package spread cuts commands into the pieces that each shard runs, and joins
// the replies, as their rows in the command table say. It does no I/O.
package spread

import (
	"math/rand/v2"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

// Plain reports whether c is a data command that shows all of its keys.
func Plain(c *fsm.Command) bool { return c.Spec.Run != nil && !c.Spec.Is(command.HiddenKeys) }

// Sweeps reports whether c works on whatever keys a shard has, as SCAN and FLUSHALL do.
func Sweeps(c *fsm.Command) bool {
	spread := c.Spec.Spread
	return spread == command.EveryShard || spread == command.ByCursor || spread == command.AnyShard
}

// Home returns the shard that has all that c names, if there is one.
func Home(c *fsm.Command, m *slots.Map) (slots.Shard, bool) {
	if len(c.Keys) == 0 {
		if c.Spec.Spread == command.ByCursor {
			cursor, _ := command.ParseCursor(c.Args[1])
			return m.Owner(keyspace.CursorSlot(cursor)), true
		}
		return m.Shards()[0], len(m.Shards()) == 1 || c.Spec.Run != nil && !Sweeps(c)
	}
	home := m.Owner(c.Slot)
	for i := 1; i < len(c.Keys); i++ {
		if m.Owner(c.KeySlot(i)) != home {
			return 0, false
		}
	}
	return home, true
}

// Cuttable reports whether the pieces of c need nothing from each other. One
// with a key that lacks its value is not: only its whole handler can refuse it.
func Cuttable(c *fsm.Command) bool {
	if c.Spec.Spread == command.Split {
		return (len(c.Args)-1)%c.Spec.KeyAt[0].Step == 0
	}
	return c.Spec.Spread == command.EveryShard
}

// Share is one shard's part of a Plan.
type Share struct {
	Shard    slots.Shard
	Commands []fsm.Command
	// Result is for the caller to set, before Reply.
	Result *fsm.Result
}

// Plan is a list of commands as the shards run them.
type Plan struct {
	// Slots is the map by which it was made.
	Slots *slots.Map
	// Shares are in order of shard.
	Shares []*Share
	items  []item
}

type item struct {
	command *fsm.Command
	pieces  []piece
}

type piece struct {
	share *Share
	index int
	// positions are those of the piece's keys among the command's.
	positions []int
}

// NewPlan returns the plan of commands, or nil if some cannot be cut up.
func NewPlan(commands []fsm.Command, m *slots.Map) *Plan {
	p := &Plan{Slots: m, items: make([]item, len(commands))}
	for i := range commands {
		c := &commands[i]
		p.items[i].command = c
		switch home, whole := Home(c, m); {
		case !Plain(c), !whole && !Cuttable(c):
			return nil
		case whole:
			p.add(i, home, *c, nil)
		case c.Spec.Spread == command.Split:
			p.split(i, m)
		default:
			for _, shard := range m.Shards() {
				p.add(i, shard, *c, nil)
			}
		}
	}
	return p
}

// Share returns a shard's share, which it adds if need be.
func (p *Plan) Share(shard slots.Shard) *Share {
	at, found := slices.BinarySearchFunc(p.Shares, shard, func(s *Share, shard slots.Shard) int { return int(s.Shard) - int(shard) })
	if !found {
		p.Shares = slices.Insert(p.Shares, at, &Share{Shard: shard})
	}
	return p.Shares[at]
}

func (p *Plan) add(i int, shard slots.Shard, c fsm.Command, positions []int) {
	share := p.Share(shard)
	p.items[i].pieces = append(p.items[i].pieces, piece{share, len(share.Commands), positions})
	share.Commands = append(share.Commands, c)
}

func (p *Plan) split(i int, m *slots.Map) {
	c := p.items[i].command
	positions := map[slots.Shard][]int{}
	for k := range c.Keys {
		owner := m.Owner(c.KeySlot(k))
		positions[owner] = append(positions[owner], k)
	}
	step := c.Spec.KeyAt[0].Step
	for shard, own := range positions {
		args := append(make([][]byte, 0, 1+step*len(own)), c.Args[0])
		for _, k := range own {
			args = append(args, c.Args[c.Keys[k].Index:][:step]...)
		}
		p.add(i, shard, fsm.NewCommand(c.Spec, args, make([]command.KeyPos, len(own))), own)
	}
}

// Reply writes the reply to the i-th command, from the shares' complete results.
func (p *Plan) Reply(i int, out *resp.Writer) {
	c, pieces := p.items[i].command, p.items[i].pieces
	for _, piece := range pieces {
		if reply := piece.reply(); len(pieces) == 1 || IsError(reply) {
			out.Raw(reply)
			return
		}
	}
	switch c.Spec.Merge {
	case command.MergeOK:
		out.OK()
	case command.MergeSum:
		var sum int64
		for _, piece := range pieces {
			sum += Parse(piece.reply()).Int
		}
		out.Int(sum)
	case command.MergeByPosition:
		elements := make([][]byte, len(c.Keys))
		for _, piece := range pieces {
			for k, element := range Parse(piece.reply()).Items {
				elements[piece.positions[k]] = element.Raw
			}
		}
		out.Array(len(elements))
		for _, element := range elements {
			out.Raw(element)
		}
	case command.MergeConcat:
		start, count := out.Mark(), 0
		for _, piece := range pieces {
			count += Splice(piece.reply(), out)
		}
		out.Wrap(start, (*resp.Writer).Array, count)
	}
}

func (p piece) reply() []byte { return p.share.Result.Reply(p.index) }

// IsError reports whether an encoded reply is an error.
func IsError(reply []byte) bool { return resp.Kind(reply[0]) == resp.Error }

// IsNull reports whether an encoded reply is null, in either protocol.
func IsNull(reply []byte) bool {
	return resp.Kind(reply[0]) == resp.Null || reply[1] == '-' && (reply[0] == '$' || reply[0] == '*')
}

// Parse decodes a reply that the engine wrote.
func Parse(reply []byte) resp.Value {
	value, err := resp.ParseValue(reply)
	if err != nil {
		panic("spread: the engine wrote a malformed reply: " + err.Error())
	}
	return value
}

// Splice writes an aggregate without its header, and returns the header's count.
func Splice(aggregate []byte, out *resp.Writer) int {
	end := slices.Index(aggregate, '\r')
	count, _ := resp.ParseInt(aggregate[1:end])
	out.Raw(aggregate[end+2:])
	return int(count)
}

// FirstAnswer asks shards in random order, as command.AnyShard says, and returns
// the first reply that is not null, or else the last. An error ends the search.
func FirstAnswer(m *slots.Map, ask func(slots.Shard) ([]byte, error)) (reply []byte, err error) {
	shards := m.Shards()
	for _, i := range rand.Perm(len(shards)) {
		if reply, err = ask(shards[i]); err != nil || !IsNull(reply) {
			break
		}
	}
	return reply, err
}
