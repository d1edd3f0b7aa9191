// Package differential draws random commands, rich in edge values and mistakes,
// and compares two servers' replies to them. One seed always gives the same commands.
//
// The commands come from the files in the grammar folder, where marks say which
// parts of a reply Redis leaves open.
package differential

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/rdb"
)

// Rules names a file of the grammar.
type Rules string

// The sets of rules.
const (
	// Redis74 has all the data commands of Redis 7.4.
	Redis74 Rules = "redis74"
	// Redis8 has the commands taken from later versions, and a few to go with them.
	Redis8 Rules = "redis8"
	// Unrepeatable has writes that depend on the clock or on chance. Two servers
	// disagree after them, but replicas must not.
	Unrepeatable Rules = "unrepeatable"
)

// Options say what a Generator draws.
type Options struct {
	Rules []Rules
	// Atomic adds MULTI, WATCH and scripts.
	Atomic bool
}

// Command is a command and how its replies are compared.
type Command struct {
	Args  []string
	check check
	// pause asks for a few milliseconds to pass after the reply.
	pause bool
}

func plain(args ...string) Command { return Command{Args: args} }

// Generator draws commands. It is not safe for concurrent use.
type Generator struct {
	grammar *grammar
	table   *command.Table
	atomic  bool
	// deck holds each rule as many times as its weight.
	deck []*rule

	random    *rand.Rand
	bound     map[string][]string
	lifetimes int
}

// New returns a Generator, which starts as after Seed(0).
func New(options Options) *Generator {
	g := &Generator{grammar: loadGrammar(options.Rules), table: command.NewTable(), atomic: options.Atomic, bound: map[string][]string{}}
	for i := range g.grammar.rules {
		r := &g.grammar.rules[i]
		g.deck = append(g.deck, slices.Repeat([]*rule{r}, r.weight)...)
	}
	g.Seed(0)
	return g
}

// Seed starts another sequence.
func (g *Generator) Seed(seed uint64) { g.random, g.lifetimes = rand.New(rand.NewPCG(seed, 0)), 0 }

// Next returns a few commands, to be sent in order on one connection. None of
// them waits. SELECT is among them.
func (g *Generator) Next() []Command {
	if g.atomic && g.oneIn(12) {
		return g.atomicStep()
	}
	return g.step(false)
}

func (g *Generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

func (g *Generator) draw(value string) string { return g.grammar.values[value](g, nil)[0] }

// step draws one rule, for use inside a transaction or script, or outside.
func (g *Generator) step(inside bool) []Command {
	r := g.deck[g.random.IntN(len(g.deck))]
	for (inside && r.outside) || (!inside && r.inside) {
		r = g.deck[g.random.IntN(len(g.deck))]
	}
	clear(g.bound)
	commands := make([]Command, len(r.commands))
	for i, t := range r.commands {
		commands[i] = Command{Args: t.words(g, nil), check: t.check, pause: t.pause}
	}
	// The commands of a longer rule rely on each other.
	if len(commands) == 1 && g.oneIn(12) {
		commands[0].Args = g.spoil(commands[0].Args)
	}
	return commands
}

// spoil makes a mistake of the kind that people make. It never moves an argument,
// which could turn a value into a short lifetime or a huge count.
func (g *Generator) spoil(args []string) []string {
	switch at := g.random.IntN(len(args)); g.random.IntN(4) {
	case 0:
		return args[:at+1]
	case 1:
		return append(args, "junk")
	case 2:
		args[at] = "junk"
	default:
		for i, arg := range args {
			args[i] = strings.Map(lowerASCII, arg)
		}
	}
	return args
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

func builtInValues() map[string]term {
	return map[string]term{"lifetime": word((*Generator).lifetime), "payload": word((*Generator).payload)}
}

// lifetime returns seconds that are far from any other recent draw, so that the
// order of two deadlines never depends on when their commands ran.
func (g *Generator) lifetime() string {
	const spacingSeconds, stride, prime = 1000, 7919, 10007
	g.lifetimes++
	return strconv.Itoa(spacingSeconds * (1 + g.lifetimes*stride%prime))
}

// payload returns an argument for RESTORE.
func (g *Generator) payload() string {
	if g.oneIn(5) {
		return string(rdb.StringValue([]byte(g.draw("value"))).Payload())
	}
	items := make([]rdb.Item, 1+g.random.IntN(1+g.random.IntN(200)))
	for i := range items {
		items[i] = rdb.Item{Name: []byte("m" + strconv.Itoa(i)), Value: []byte(g.draw("small")), Score: g.random.NormFloat64()}
	}
	kinds := []rdb.Kind{rdb.List, rdb.Set, rdb.SortedSet, rdb.Hash}
	return string(rdb.CollectionValue(kinds[g.random.IntN(len(kinds))], slices.Values(items)).Payload())
}
