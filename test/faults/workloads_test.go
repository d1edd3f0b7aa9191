//go:build faults

package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

// A workload is what some clients do, and what must be true of their replies.
type workload interface {
	// step is called by several clients at once.
	step(c *client)
	// finish reads the final state, once all is healed. until repeats a command until it is applied.
	finish(until func(words ...string))
	// check gets the history in the order of answering, and may write files where evidence says.
	check(operations []*operation, evidence func(name string) string) error
}

func newWorkloads() map[string]workload {
	return map[string]workload{
		"registers": &registers{families{prefix: "register"}},
		"lists":     &lists{families{prefix: "list"}},
		"counters":  counters{},
		"transfers": transfers{},
		"queues":    queues{},
		"expiry":    &expiry{},
		"ids":       ids{},
	}
}

func number(reply resp.Value) int64 {
	n, _ := strconv.ParseInt(string(reply.Text), 10, 64) // a missing key counts as 0
	return n
}

// counters are each incremented by one client, in pipelines.
type counters struct{}

const counterKeys = 5

func (counters) step(c *client) {
	commands := make([]command, 1+c.random.IntN(12))
	for i := range commands {
		commands[i] = command{"INCR", fmt.Sprintf("counter:%d:%d", c.id%clientsPerWorkload, c.random.IntN(counterKeys))}
	}
	c.pipeline(commands...)
}

func (counters) finish(until func(...string)) {
	for i := range clientsPerWorkload * counterKeys {
		until("INCR", fmt.Sprintf("counter:%d:%d", i/counterKeys, i%counterKeys))
	}
}

func (counters) check(operations []*operation, _ func(string) string) error {
	last, inDoubt := map[string]int64{}, map[string]int64{}
	for _, o := range operations {
		switch key := o.commands[0][1]; o.outcome {
		case unknown:
			inDoubt[key]++
		case applied:
			extra := number(o.replies[0]) - last[key] - 1
			if extra < 0 || extra > inDoubt[key] {
				return fmt.Errorf("after %d, with %d increments in doubt: %v", last[key], inDoubt[key], o)
			}
			last[key], inDoubt[key] = number(o.replies[0]), inDoubt[key]-extra
		}
	}
	return nil
}

// transfers move amounts between accounts, whose sum stays zero. Each also stamps a
// receipt with its amount, by which the final balances show that it applied once or not at all.
type transfers struct{}

const accounts = 8

func account(i int) string { return fmt.Sprint("account:", i) }

func receipts(client int) string { return fmt.Sprint("receipts:", client%clientsPerWorkload) }

func readAccounts() command {
	words := command{"MGET"}
	for i := range accounts {
		words = append(words, account(i))
	}
	return words
}

func (transfers) step(c *client) {
	order, amount := c.random.Perm(accounts), 1+c.random.Int64N(1000)
	from, to := account(order[0]), account(order[1])
	stamp := command{"HINCRBY", receipts(c.id), c.token(), fmt.Sprint(amount)}
	switch c.random.IntN(4) {
	case 0:
		c.do(readAccounts()...)
	case 1, 2:
		c.atomically(command{"DECRBY", from, fmt.Sprint(amount)}, command{"INCRBY", to, fmt.Sprint(amount)}, stamp)
	default:
		read := c.pipeline(command{"WATCH", from, to}, command{"GET", from}, command{"GET", to})
		if slices.ContainsFunc(read, func(o *operation) bool { return o.outcome != applied }) {
			c.hangUp()
			return
		}
		c.multi(command{"SET", from, fmt.Sprint(number(read[1].replies[0]) - amount)}, command{"SET", to, fmt.Sprint(number(read[2].replies[0]) + amount)}, stamp)
	}
}

func (transfers) finish(until func(...string)) {
	for client := range clientsPerWorkload {
		until("HGETALL", receipts(client))
	}
	until(readAccounts()...)
}

func (transfers) check(operations []*operation, _ func(string) string) error {
	stamped := map[string]int64{}
	var last *operation
	for _, o := range operations {
		switch name := o.commands[0][0]; {
		case o.outcome != applied:
		case name == "HGETALL":
			for pair := range slices.Chunk(o.replies[0].Items, 2) {
				stamped[string(pair[0].Text)] = number(pair[1])
			}
		case name == "MGET":
			var sum int64
			for _, balance := range o.replies[0].Items {
				sum += number(balance)
			}
			if last = o; sum != 0 {
				return fmt.Errorf("the accounts add up to %d: %v", sum, o)
			}
		}
	}
	balances, err := replayTransfers(operations, stamped)
	for i, balance := range last.replies[0].Items {
		if err == nil && number(balance) != balances[account(i)] {
			err = fmt.Errorf("by the receipts, the balances are %v: %v", balances, last)
		}
	}
	return err
}

func replayTransfers(operations []*operation, stamped map[string]int64) (map[string]int64, error) {
	balances := map[string]int64{}
	for _, o := range operations {
		if o.how == "" {
			continue
		}
		stamp := o.commands[2]
		amount := stamped[stamp[2]]
		if once := fmt.Sprint(amount) == stamp[3]; once && o.outcome == notApplied || !once && (amount != 0 || o.outcome == applied) {
			return nil, fmt.Errorf("the receipt says %d: %v", amount, o)
		}
		balances[o.commands[0][1]] -= amount
		balances[o.commands[1][1]] += amount
	}
	return balances, nil
}

// queues are pushed to, and drained by blocking pops and moves.
type queues struct{}

func queueKeys() []string { return []string{"queue:a", "queue:b", "queue:c", "queue:moved"} }

func (queues) step(c *client) {
	keys := queueKeys()
	key := keys[c.random.IntN(len(keys)-1)]
	switch roll := c.random.IntN(5); {
	case c.id%2 == 0 && roll > 0:
		c.do("RPUSH", key, c.token())
	case c.id%2 == 0:
		time.Sleep(50 * time.Millisecond) // so that pops have to wait
	case roll == 0:
		c.do("BLMOVE", key, keys[len(keys)-1], "LEFT", "RIGHT", "0.1")
	default:
		c.do(slices.Concat(command{"BLPOP"}, keys, command{"0.5"})...)
	}
}

func (queues) finish(until func(...string)) {
	for _, key := range queueKeys() {
		until(readList(key)...)
	}
}

func (queues) check(operations []*operation, _ func(string) string) error {
	pushes, takers, popsInDoubt := map[string]*operation{}, map[string]*operation{}, 0
	for _, o := range operations {
		if o.commands[0][0] == "RPUSH" {
			pushes[o.commands[0][2]] = o
		}
	}
	for _, o := range operations {
		var taken []resp.Value
		switch name := o.commands[0][0]; {
		case name == "BLPOP" && o.outcome == unknown:
			popsInDoubt++
		case o.outcome != applied:
		case name == "BLPOP" && o.replies[0].Kind != resp.Null:
			taken = o.replies[0].Items[1:]
		case name == "LRANGE":
			taken = o.replies[0].Items
		}
		for _, element := range taken {
			token := string(element.Text)
			if push := pushes[token]; push == nil || push.outcome == notApplied || takers[token] != nil {
				return fmt.Errorf("%s was pushed by %v, taken by %v and yet: %v", token, push, takers[token], o)
			}
			takers[token] = o
		}
	}
	var lost []*operation
	for token, push := range pushes {
		if push.outcome == applied && takers[token] == nil {
			lost = append(lost, push)
		}
	}
	if len(lost) > popsInDoubt {
		return fmt.Errorf("%d elements are gone, with %d pops in doubt; one is %v", len(lost), popsInDoubt, lost[0])
	}
	return nil
}

// expiry writes each key once, with a short life, and reads it until well after that.
type expiry struct{ written atomic.Int64 }

func (e *expiry) step(c *client) {
	const recent = 40
	key := func(n int64) string { return fmt.Sprint("expiring:", n) }
	if c.random.IntN(8) == 0 {
		c.do("SET", key(e.written.Add(1)), "alive", "PX", fmt.Sprint(1+c.random.IntN(500)))
		return
	}
	newest := e.written.Load()
	c.pipeline(command{"GET", key(newest - c.random.Int64N(recent/8))}, command{"GET", key(newest - c.random.Int64N(recent))})
}

func (*expiry) finish(func(...string)) {}

func (*expiry) check(operations []*operation, _ func(string) string) error {
	present, gone := map[string]*operation{}, map[string]*operation{} // the first to show each
	for _, o := range operations {
		switch key := o.commands[0][1]; {
		case o.outcome != applied:
		case o.replies[0].Kind == resp.Null:
			if present[key] != nil && present[key].answer < o.call {
				gone[key] = cmp.Or(gone[key], o)
			}
		case gone[key] != nil && gone[key].answer < o.call:
			return fmt.Errorf("a key returned after %v: %v", gone[key], o)
		default:
			present[key] = cmp.Or(present[key], o)
		}
	}
	return nil
}

// ids are drawn from one sequence and as snowflakes.
type ids struct{}

func (ids) step(c *client) { c.pipeline(command{"ID.NEXT", "sequence"}, command{"ID.SNOWFLAKE"}) }

func (ids) finish(until func(...string)) { until("ID.NEXT", "sequence") }

func (ids) check(operations []*operation, _ func(string) string) error {
	issued := map[string]*operation{}
	var highest []*operation // of the sequence, each higher than all answered before it
	for _, o := range operations {
		if o.outcome != applied {
			continue
		}
		id := o.commands[0][0] + harness.Format(o.replies[0])
		if issued[id] != nil {
			return fmt.Errorf("an id was issued twice: %v, and %v", issued[id], o)
		}
		if issued[id] = o; o.commands[0][0] != "ID.NEXT" {
			continue
		}
		before, _ := slices.BinarySearchFunc(highest, o.call, func(h *operation, call time.Duration) int { return cmp.Compare(h.answer, call) })
		if before > 0 && number(highest[before-1].replies[0]) > number(o.replies[0]) {
			return fmt.Errorf("the sequence fell after %v: %v", highest[before-1], o)
		}
		if len(highest) == 0 || number(o.replies[0]) > number(highest[len(highest)-1].replies[0]) {
			highest = append(highest, o)
		}
	}
	return nil
}
