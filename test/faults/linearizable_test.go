//go:build faults

package faults

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

// Registers and lists come in small families of keys, which hash to any shards.
// An operation stays within one family, so each is checked on its own, and
// clients move on to the next before its history gets long.
const (
	familyKeys       = 3
	familyOperations = 150
	checkTimeout     = 2 * time.Minute
)

type families struct {
	prefix string
	steps  atomic.Int64
}

func (f *families) keys(family int64) []string {
	keys := make([]string, familyKeys)
	for i := range keys {
		keys[i] = fmt.Sprintf("%s:%d:%d", f.prefix, family, i)
	}
	return keys
}

// draw returns the keys of the present family, in random order.
func (f *families) draw(c *client) []string {
	keys := f.keys(f.steps.Add(1) / familyOperations)
	c.random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys
}

// glance reads a key of the present family.
func (f *families) glance(c *client) {
	if key := f.draw(c)[0]; f.prefix == "list" {
		c.do(readList(key)...)
	} else {
		c.do("GET", key)
	}
}

func (f *families) all() (keys [][]string) {
	for family := range f.steps.Load()/familyOperations + 1 {
		keys = append(keys, f.keys(family))
	}
	return keys
}

// registers are read and overwritten, one key or several at a time.
type registers struct{ families }

func (r *registers) step(c *client) {
	keys := r.draw(c)
	switch c.random.IntN(8) {
	case 0:
		c.do("SET", keys[0], c.token())
	case 1:
		c.do("SET", keys[0], c.token(), "GET")
	case 2:
		c.do("MSET", keys[0], c.token(), keys[1], c.token())
	case 3:
		c.do("MGET", keys[0], keys[1], keys[2])
	case 4:
		c.pipeline(command{"GET", keys[0]}, command{"SET", keys[0], c.token()}, command{"SET", keys[1], c.token()})
	default:
		c.do("GET", keys[0])
	}
}

func (r *registers) finish(until func(...string)) {
	for _, keys := range r.all() {
		for _, key := range keys {
			until("GET", key)
		}
	}
}

// lists are appended to and read, plainly and in transactions and scripts.
type lists struct{ families }

func readList(key string) command { return command{"LRANGE", key, "0", "-1"} }

func (l *lists) step(c *client) {
	var commands []command
	for _, key := range l.draw(c)[:1+c.random.IntN(familyKeys)] {
		if c.random.IntN(3) == 0 {
			commands = append(commands, readList(key))
		} else {
			commands = append(commands, command{"RPUSH", key, c.token()})
		}
	}
	if c.random.IntN(3) == 0 {
		c.pipeline(commands...)
	} else {
		c.atomically(commands...)
	}
}

func (l *lists) finish(until func(...string)) {
	for _, keys := range l.all() {
		for _, key := range keys {
			until(readList(key)...)
		}
	}
}

// family is the state of a family's keys. A list's elements each follow a space.
type family [familyKeys]string

func (f *family) value(key string) *string { return &f[key[len(key)-1]-'0'] }

func (f *family) get(key string) string {
	if value := *f.value(key); value != "" {
		return value
	}
	return "(nil)"
}

// run returns Redis's reply, as harness.Format gives it.
func (f *family) run(words command) (reply string) {
	switch key := words[1]; words[0] {
	case "GET":
		return f.get(key)
	case "MGET":
		return fmt.Sprint([]string{f.get(key), f.get(words[2]), f.get(words[3])})
	case "SET":
		if reply = "OK"; len(words) == 4 {
			reply = f.get(key)
		}
		*f.value(key) = words[2]
		return reply
	case "MSET":
		*f.value(key), *f.value(words[3]) = words[2], words[4]
		return "OK"
	case "RPUSH":
		*f.value(key) += " " + words[2]
		return fmt.Sprint(strings.Count(*f.value(key), " "))
	default:
		return "[" + strings.TrimPrefix(*f.value(key), " ") + "]"
	}
}

func oneRedis() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return family{} },
		Step: func(state, input, _ any) (bool, any) {
			f, o := state.(family), input.(*operation)
			for i, words := range o.commands {
				if reply := f.run(words); o.outcome == applied && reply != harness.Format(o.replies[i]) {
					return false, f
				}
			}
			return true, f
		},
		DescribeOperation: func(input, _ any) string { return fmt.Sprint(input) },
	}
}

func (f *families) check(operations []*operation, evidence func(name string) string) error {
	firstSeen := map[string]time.Duration{}
	for _, o := range slices.Backward(operations) {
		if o.outcome == applied {
			noteTexts(firstSeen, o.replies, o.answer)
		}
	}
	histories := map[string][]porcupine.Operation{}
	for _, o := range operations {
		answer, counts := o.answer, o.outcome == applied
		if o.outcome == unknown {
			answer, counts = firstEffect(o, firstSeen)
		}
		if key := o.commands[0][1]; counts {
			name := key[:strings.LastIndex(key, ":")]
			histories[name] = append(histories[name], porcupine.Operation{ClientId: o.client, Input: o, Call: int64(o.call), Return: int64(answer)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if result := porcupine.CheckOperationsTimeout(oneRedis(), histories[name], checkTimeout); result != porcupine.Ok {
			_, info := porcupine.CheckOperationsVerbose(oneRedis(), histories[name], checkTimeout/10)
			drawing := evidence(strings.ReplaceAll(name, ":", "-") + ".html")
			return errors.Join(fmt.Errorf("linearizability of %s: %s, drawn in %s", name, result, drawing), porcupine.VisualizePath(oneRedis(), info, drawing))
		}
	}
	return nil
}

// firstEffect returns by when an operation in doubt must have happened. If nobody
// saw a value that it wrote, it may as well not have.
func firstEffect(o *operation, firstSeen map[string]time.Duration) (at time.Duration, seen bool) {
	at = math.MaxInt64
	for _, word := range slices.Concat(o.commands...) {
		if when, found := firstSeen[word]; found {
			at, seen = min(at, when), true
		}
	}
	return max(at, o.call), seen
}

func noteTexts(texts map[string]time.Duration, values []resp.Value, at time.Duration) {
	for _, value := range values {
		if value.Kind == resp.Bulk {
			texts[string(value.Text)] = at
		}
		noteTexts(texts, value.Items, at)
	}
}
