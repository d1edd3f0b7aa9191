package wave

import (
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/slots"
)

// Series is transactions that follow each other. None is empty, watches a key or selects a database.
type Series struct {
	Commands []fsm.Command
	lengths  []uint64
}

// Add appends a transaction.
func (s *Series) Add(commands []fsm.Command) {
	s.Commands, s.lengths = append(s.Commands, commands...), append(s.lengths, uint64(len(commands)))
}

// take removes the first transaction, and returns it.
func (s *Series) take() []fsm.Command {
	first := s.Commands[:s.lengths[0]]
	s.Commands, s.lengths = s.Commands[len(first):], s.lengths[1:]
	return first
}

// inOneShard returns the leading transactions whose keys are all in one shard.
func (s *Series) inOneShard(m *slots.Map) (leading Series, shard slots.Shard) {
	count, end := 0, 0
	for rest := *s; len(rest.lengths) > 0; count++ {
		next := rest.take()
		home, whole := homeOf(next, nil, m)
		if !whole || count > 0 && home != shard {
			break
		}
		shard, end = home, end+len(next)
	}
	return Series{s.Commands[:end], s.lengths[:count]}, shard
}

// ExecNext is Exec for the first transaction of s, and for those behind it that can
// share its log entry. It takes them from s, and tells how each has ended.
func (c *Client) ExecNext(s *Series, tell func([]fsm.Command, Ending)) {
	if len(s.lengths) == 1 || len(c.down) > 0 || !c.execTogether(s, tell) {
		next := s.take()
		tell(next, c.Exec(next))
	}
}

// execTogether sends the leading transactions to their shard, and takes those that
// ended from s. It reports false if the next one must go alone.
func (c *Client) execTogether(s *Series, tell func([]fsm.Command, Ending)) bool {
	leading, shard := s.inOneShard(c.Router.Slots())
	if len(leading.lengths) < 2 {
		return false
	}
	c.remember(leading.Commands)
	p, ticket := c.program(leading.Commands), &c.spare().ticket
	p.Atomic, p.Lengths = true, leading.lengths
	c.Router.To(shard).Evaluate(&p, ticket, &c.done)
	c.done.Wait()
	out := &ticket.Outcome
	c.settle(out)
	if out.Stop == fsm.Unavailable || out.Stop == fsm.Uncertain {
		for range leading.lengths {
			failed := s.take()
			tell(failed, Ending{Refusal: c.failureReply(out.Stop, failed, shard)})
		}
		return true
	}
	for first := 0; first < out.Len(); {
		ran := s.take()
		tell(ran, Ending{result: &out.Result, first: first})
		first += len(ran)
	}
	if len(out.Refusal) > 0 {
		tell(s.take(), Ending{Refusal: out.Refusal})
	}
	return out.Stop == fsm.Done || out.Stop == fsm.Full
}
