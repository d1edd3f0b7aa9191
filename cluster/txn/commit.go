package txn

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/route"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/fault"
	"github.com/flotilla-cache/flotilla/slots"
)

// commit runs the protocol from its third step on.
func (a *attempt) commit() error {
	var decider *member
	var others []*member
	var prepared []slots.Shard
	for _, m := range a.members {
		if m.wrote && decider == nil {
			decider = m
			continue
		}
		if others = append(others, m); m.wrote {
			prepared = append(prepared, m.shard)
		}
	}
	if decider != nil {
		fault.Reach("txn-executed")
	}
	if err := a.prepare(others, decider); err != nil {
		a.abort()
		return err
	}
	if decider == nil {
		return nil
	}
	fault.Reach("txn-prepared")
	if err := a.decide(decider, prepared); err != nil {
		return err
	}
	fault.Reach("txn-committed")
	if a.finish(prepared) {
		fault.Reach("txn-finished")
		a.tell(decider, protocol.TxnForget)
	}
	return nil
}

func (a *attempt) prepare(members []*member, decider *member) error {
	failed, ok := each(members, func(m *member) bool {
		if m.wrote {
			return a.ask(m, protocol.TxnPrepare, decider.shard) == nil
		}
		return a.ask(m, protocol.TxnConfirm) == nil
	})
	if !ok {
		a.lastShard = failed.shard
		return errLeaderless(failed.shard)
	}
	return nil
}

// decide commits. It aborts only once it is sure that the commit did not land.
func (a *attempt) decide(decider *member, prepared []slots.Shard) error {
	a.lastShard = decider.shard
	sent := time.Now()
	err := a.ask(decider, protocol.TxnCommit, prepared...)
	if err == nil {
		return nil
	}
	if errors.Is(err, route.ErrUncertain) {
		committed, err := a.Router.To(decider.shard).Resolve(a.id, a.Router.Deadline(sent))
		if committed {
			return nil
		}
		// After a long pause of this node, the decision may have been retired.
		if err != nil || time.Since(sent) > protocol.RecordLifetime/2 {
			return program.Stopped(fsm.Uncertain)
		}
	}
	a.abort()
	return errLeaderless(decider.shard)
}

// finish waits for the prepared shards to apply, so that the client's next
// command finds no lock. Those that it cannot reach ask the deciding shard later.
func (a *attempt) finish(prepared []slots.Shard) bool {
	_, ok := each(prepared, func(shard slots.Shard) bool {
		_, err := a.Router.To(shard).Call(protocol.TxnFinish, protocol.Conclusion{Txn: a.id}.Request(shard), a.Router.Deadline(time.Now()))
		return err == nil
	})
	return ok
}

// abort frees the locks that it can reach. The other shards soon find out.
func (a *attempt) abort() {
	for _, m := range a.members {
		if m.leader != 0 {
			a.tell(m, protocol.TxnAbort)
		}
	}
}

func (a *attempt) ask(m *member, kind peer.Kind, shards ...slots.Shard) error {
	request := protocol.Conclusion{Txn: a.id, Shards: shards}.Request(m.shard)
	reply, err := a.Router.To(m.shard).Ask(context.Background(), m.leader, kind, request)
	if err == nil && reply.Status != protocol.OK {
		return route.ErrUnavailable
	}
	return err
}

func (a *attempt) tell(m *member, kind peer.Kind) {
	a.Router.To(m.shard).Tell(m.leader, kind, protocol.Conclusion{Txn: a.id}.Request(m.shard))
}

// each calls do for all items side by side, and returns one for which it failed.
func each[T any](items []T, do func(T) bool) (failed T, ok bool) {
	succeeded := make([]bool, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		if i == len(items)-1 {
			succeeded[i] = do(item)
		} else {
			all.Go(func() { succeeded[i] = do(item) })
		}
	}
	all.Wait()
	for i, item := range items {
		if !succeeded[i] {
			return item, false
		}
	}
	return failed, true
}
