package txn

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/locks"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/route"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// attempt is one try at a transaction, under one slot map.
type attempt struct {
	*transaction
	// unit is the one that is executing.
	*unit
	id    fsm.TxnID
	slots *slots.Map
	now   int64
	// members are in the order in which they were joined.
	members []*member
	request []byte
	// movedBytes counts the requests and replies of all steps.
	movedBytes int
	// exempt lets the steps of the current command run when memory is full.
	exempt bool
}

// member is a shard that has a part.
type member struct {
	shard  slots.Shard
	leader peer.NodeID
	locked map[string]struct{}
	all    bool
	wrote  bool
}

// work is one step's business with a shard.
type work struct {
	protocol.Step
	db       int
	commands []fsm.Command
	watched  []protocol.Key
	// keys are locked beside those of commands and values.
	keys []string
}

// executeAll executes the first unit, and the others until the attempt has held its
// locks long enough or has a log record's worth. It returns those that it began.
func (a *attempt) executeAll(units []*unit) ([]*unit, error) {
	a.now = clock.Now().UnixMilli()
	var until time.Time
	for i, u := range units {
		if i == 1 {
			until = time.Now().Add(convoyTime)
		}
		if i > 0 && (time.Now().After(until) || a.movedBytes > fsm.RecordBytes) {
			return units[:i], nil
		}
		a.unit, a.exempt = u, false
		if err := a.execute(); err != nil {
			return units[:i+1], err
		}
	}
	return units, nil
}

// execute locks and runs the unit. If its commands need nothing from each
// other, they travel with the locks.
func (a *attempt) execute() error {
	p, out := a.program, a.out
	out.Reset(p.Version)
	plan := spread.NewPlan(p.Commands, a.slots)
	first := a.firstSteps(plan)
	for _, shard := range slices.Sorted(maps.Keys(first)) {
		reply, err := a.step(shard, first[shard], p.Version)
		if err != nil {
			return err
		}
		if plan != nil {
			plan.Share(shard).Result, out.Wait = &reply.Result, reply.Wait
		}
	}
	if plan == nil {
		in := a.interpreters.Get().(*program.Interpreter)
		defer a.interpreters.Put(in)
		in.Serve = a.serve
		return in.Run(a, p, p.Commands, out)
	}
	for i := range p.Commands {
		plan.Reply(i, &out.Replies)
		out.EndReply()
	}
	return nil
}

// firstSteps returns, by shard, the steps of a plan. Those of an attempt's first
// unit also take every lock known to be needed.
func (a *attempt) firstSteps(plan *spread.Plan) map[slots.Shard]*work {
	steps := map[slots.Shard]*work{}
	at := func(shard slots.Shard) *work {
		if steps[shard] == nil {
			steps[shard] = &work{db: a.program.DB}
		}
		return steps[shard]
	}
	owner := func(key string) *work { return at(a.slots.Owner(slots.Of([]byte(key)))) }
	if plan != nil {
		for _, share := range plan.Shares {
			at(share.Shard).commands = share.Commands
		}
	} else {
		declared := program.ClaimOf(a.program.Commands, nil)
		for _, key := range declared.Keys {
			a.need(key)
		}
		for i := 0; declared.All && i < len(a.slots.Shards()); i++ {
			at(a.slots.Shards()[i]).Claim.All = true
		}
	}
	if len(a.members) > 0 {
		return steps
	}
	for key := range a.keys {
		w := owner(key)
		w.keys = append(w.keys, key)
	}
	for _, key := range a.program.Watch.Keys {
		w := owner(key.Name)
		w.watched = append(w.watched, key)
	}
	for _, shard := range a.slots.Shards() {
		if a.swept[shard] || steps[shard] != nil && a.conflicts >= conflictsBeforeAll {
			at(shard).Claim.All = true
		}
	}
	return steps
}

func (t *transaction) need(key string) {
	if t.keys == nil {
		t.keys = map[string]struct{}{}
	}
	t.keys[key] = struct{}{}
}

func (a *attempt) member(shard slots.Shard) (m *member, highest bool) {
	highest = true
	for _, m := range a.members {
		if m.shard == shard {
			return m, false
		}
		highest = highest && m.shard < shard
	}
	m = &member{shard: shard, locked: map[string]struct{}{}}
	a.members = append(a.members, m)
	return m, highest
}

// claim works out the locks that a step must add, and notes them for later attempts.
func (a *attempt) claim(m *member, w *work) (claim locks.Claim, err error) {
	needed := program.ClaimOf(w.commands, w.watched)
	claim.Shared = a.shared
	if m.all {
		return claim, nil
	}
	if needed.All || w.Claim.All {
		if a.swept == nil {
			a.swept = map[slots.Shard]bool{}
		}
		if a.swept[m.shard] = true; m.leader != 0 {
			return claim, errConflict
		}
		m.all, claim.All = true, true
	}
	for _, v := range w.Values {
		needed.Keys = append(needed.Keys, string(v.Key))
	}
	for _, key := range slices.Concat(needed.Keys, w.keys) {
		if _, held := m.locked[key]; !held {
			m.locked[key], claim.Keys = struct{}{}, append(claim.Keys, key)
		}
	}
	return claim, nil
}

// step has a shard's leader lock what the work needs, and do it.
func (a *attempt) step(shard slots.Shard, w *work, version resp.Version) (reply *protocol.StepReply, err error) {
	m, highest := a.member(shard)
	w.Txn, w.First, w.Queue, a.lastShard = a.id, m.leader == 0, highest, shard
	if w.Claim, err = a.claim(m, w); err != nil {
		return nil, err
	}
	p := protocol.Program{
		Run:    fsm.Run{DB: w.db, Version: version, Client: a.program.Client, Share: a.slots.Share(shard), Commands: w.commands},
		Exempt: a.exempt, Polite: a.program.Polite, Watch: protocol.Watch{ID: a.program.Watch.ID, Keys: w.watched},
	}
	a.request = p.AppendTo(w.AppendTo(protocol.NewRequest(a.request, shard)))
	var answer route.Reply
	if w.First {
		answer, err = a.Router.To(shard).Try(context.Background(), protocol.TxnStep, a.request)
	} else {
		answer, err = a.Router.To(shard).Ask(context.Background(), m.leader, protocol.TxnStep, a.request)
	}
	switch {
	case err != nil, answer.Status == protocol.Unknown:
		return nil, errLeaderless(shard)
	case answer.Status == protocol.Conflict:
		a.noteLocks(w.Claim.Keys)
		return nil, errConflict
	case answer.Status == protocol.NotOwned:
		return nil, errMoved
	case answer.Status != protocol.OK:
		return nil, program.Stopped(fsm.Unavailable)
	}
	m.leader = answer.From
	a.movedBytes += len(a.request) + len(answer.Body)
	return a.readStepReply(m, answer.Body)
}

// noteLocks makes the next attempt ask at once for all that this one has used.
func (a *attempt) noteLocks(refused []string) {
	for _, key := range refused {
		a.need(key)
	}
	for _, m := range a.members {
		for key := range m.locked {
			a.need(key)
		}
	}
}

func (a *attempt) readStepReply(m *member, body []byte) (*protocol.StepReply, error) {
	reply, in := new(protocol.StepReply), wire.NewReader(body)
	reply.Decode(&in)
	switch m.wrote = reply.Wrote; {
	case in.Err() != nil:
		return nil, errLeaderless(m.shard)
	case len(reply.Refusal) > 0:
		return nil, refusal(reply.Refusal)
	case reply.Stop == fsm.Moved:
		return nil, errMoved
	case reply.Stop != fsm.Done:
		return nil, program.Stopped(reply.Stop)
	case m.wrote && a.shared:
		// A read has met a passed deadline, and must log the expiry.
		a.shared = false
		return nil, errConflict
	}
	return reply, nil
}
