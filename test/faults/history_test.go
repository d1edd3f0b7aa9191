//go:build faults

package faults

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

// outcome is what a client may conclude from a reply.
type outcome string

const (
	applied    outcome = "ok"
	notApplied outcome = "not applied"
	unknown    outcome = "unknown"
	unexpected outcome = "unexpected error"
)

func outcomeOf(err error) outcome {
	reply, answered := errors.AsType[harness.ReplyError](err)
	switch code := reply.Code(); {
	case err == nil:
		return applied
	case !answered || code == "UNCERTAIN":
		return unknown
	case code == "UNAVAILABLE" || code == "MISCONF" || code == "EXECABORT" && strings.Contains(string(reply), ": MISCONF "):
		return notApplied
	case strings.HasPrefix(string(reply), "ERR Script passed its time limit"): // faults stretch its time too
		return notApplied
	}
	return unexpected
}

var errWatched = errors.New("a watched key changed")

type command []string

// operation is one atomic step of a client: a command, a transaction or a script.
type operation struct {
	client       int
	node         string
	call, answer time.Duration // since the run began
	joined       time.Duration // when its connection was made
	commands     []command
	how          string // "MULTI" or "EVAL", if it was wrapped so
	outcome      outcome
	replies      []resp.Value // one for each command, if it was applied
	err          error
}

func (o *operation) String() string {
	result := fmt.Sprint(o.outcome, ": ", o.err)
	if o.outcome == applied {
		result = harness.Format(resp.Value{Kind: resp.Array, Items: o.replies})
	}
	return fmt.Sprintf("%.4fs..%.4fs client %d at %s: %s%v -> %s", o.call.Seconds(), o.answer.Seconds(), o.client, o.node, o.how, o.commands, result)
}

// history is all that the clients of one workload did.
type history struct {
	workload string
	began    time.Time

	mu         sync.Mutex
	operations []*operation
}

func (h *history) add(o *operation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, o)
}

func (h *history) count(wanted outcome) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, o := range h.operations {
		if o.outcome == wanted {
			n++
		}
	}
	return n
}

// sorted returns the operations so far, in the order of answering.
func (h *history) sorted() []*operation {
	h.mu.Lock()
	defer h.mu.Unlock()
	slices.SortStableFunc(h.operations, func(a, b *operation) int { return cmp.Compare(a.answer, b.answer) })
	return slices.Clone(h.operations)
}

// client records what it does on one connection at a time. It never repeats a command.
type client struct {
	id      int
	random  *rand.Rand
	history *history
	node    string
	conn    *harness.Conn // nil once broken
	joined  time.Duration
	tokens  int
}

func (c *client) connect(node *harness.Node) bool {
	c.hangUp()
	c.joined = time.Since(c.history.began)
	socket, err := net.DialTimeout("tcp", node.Addr, time.Second)
	if err == nil {
		c.node, c.conn = node.Name, &harness.Conn{Conn: socket}
	}
	return err == nil
}

func (c *client) hangUp() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

// token returns a value that nobody else writes.
func (c *client) token() string {
	c.tokens++
	return fmt.Sprintf("c%d.%d", c.id, c.tokens)
}

// exchange pipelines commands, and returns an operation for each. A broken
// connection leaves those without a reply unknown.
func (c *client) exchange(commands ...command) []*operation {
	operations := make([]*operation, len(commands))
	call, broken := time.Since(c.history.began), net.ErrClosed
	if c.conn != nil {
		for _, words := range commands {
			c.conn.Send(words...)
		}
		broken = c.conn.Flush()
	}
	for i := range commands {
		o := &operation{client: c.id, node: c.node, joined: c.joined, call: call, commands: commands[i : i+1], err: broken}
		if broken == nil {
			var reply resp.Value
			reply, o.err = c.conn.Receive()
			o.replies = []resp.Value{reply}
			if _, answered := errors.AsType[harness.ReplyError](o.err); !answered {
				broken = o.err
			}
		}
		o.answer, o.outcome = time.Since(c.history.began), outcomeOf(o.err)
		operations[i] = o
	}
	if broken != nil {
		c.hangUp()
	}
	return operations
}

// pipeline runs plain commands.
func (c *client) pipeline(commands ...command) []*operation {
	operations := c.exchange(commands...)
	for _, o := range operations {
		c.history.add(o)
	}
	return operations
}

func (c *client) do(words ...string) *operation { return c.pipeline(words)[0] }

// multi runs commands as a transaction.
func (c *client) multi(commands ...command) {
	exchanged := c.exchange(slices.Concat([]command{{"MULTI"}}, commands, []command{{"EXEC"}})...)
	c.unwrap("MULTI", exchanged[len(exchanged)-1], commands)
}

// runCommands runs its arguments, which are commands that each follow their length.
const runCommands = `
local replies, at = {}, 1
while at <= #ARGV do
	local last = at + tonumber(ARGV[at])
	replies[#replies + 1] = redis.call(unpack(ARGV, at + 1, last))
	at = last + 1
end
return replies`

// eval runs commands as a script, which half of the time reveals its keys only as it goes.
func (c *client) eval(commands ...command) {
	var keys, arguments []string
	for _, words := range commands {
		keys = append(keys, words[1])
		arguments = append(append(arguments, fmt.Sprint(len(words))), words...)
	}
	keys = keys[:len(keys)*c.random.IntN(2)]
	c.unwrap("EVAL", c.exchange(slices.Concat(command{"EVAL", runCommands, fmt.Sprint(len(keys))}, keys, arguments))[0], commands)
}

func (c *client) atomically(commands ...command) {
	if c.random.IntN(2) == 0 {
		c.multi(commands...)
	} else {
		c.eval(commands...)
	}
}

func (c *client) unwrap(how string, o *operation, commands []command) {
	o.how, o.commands = how, commands
	if o.outcome == applied {
		reply := o.replies[0]
		switch o.replies = reply.Items; {
		case reply.Kind == resp.Null && how == "MULTI":
			o.outcome, o.err = notApplied, errWatched
		case len(o.replies) != len(commands) || slices.ContainsFunc(o.replies, func(v resp.Value) bool { return v.Kind == resp.Error }):
			o.outcome, o.err = unexpected, fmt.Errorf("%q", reply.Raw)
		}
	}
	c.history.add(o)
}
