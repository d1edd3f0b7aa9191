package shard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/fault"
	"github.com/flotilla-cache/flotilla/slots"
)

const (
	// moveBytes is about how much data one move takes: what a failure wastes, and
	// what both shards hold for a moment. So it is a share of a small budget too.
	moveBytes = 32 << 20
	moveShare = 32
	// moveRetryPause separates two attempts.
	moveRetryPause = 100 * time.Millisecond
	// After so many spoiled attempts, the fence comes first and keeps flushes out.
	spoiledBeforeFence = 3
	// briefParcels is what may be left to send when the fence goes up.
	briefParcels = 2
)

var (
	errSpoiled = errors.New("a flush, or a loss of the target's data, spoiled the copy")
	errBusy    = errors.New("a transaction or an earlier move is in the way")
	errLagging = errors.New("a replica of the target lags or is down")
)

// moveSlots carries out the moves of which this shard is the source, until ctx
// ends with the reign. Package fsm describes the hand-over.
func (s *sequencer) moveSlots(ctx context.Context) {
	for spoiled := 0; ctx.Err() == nil; {
		state := s.host.Meta.State()
		signal(s.inbox.arrived) // a round follows the layout
		var retry <-chan time.Time
		var err error
		if move, found := state.MoveOf(s.replica.shard); found && move.From == s.replica.shard {
			err = s.carryOut(ctx, move, spoiled >= spoiledBeforeFence)
		}
		switch err = errors.Join(err, s.decide(ctx)); {
		case err == nil:
			spoiled = 0
		case errors.Is(err, errSpoiled):
			spoiled++
			fallthrough
		default:
			s.replica.logger.Debug("a move of slots must be tried again", "error", err)
			retry = time.After(moveRetryPause)
		}
		select {
		case <-ctx.Done():
		case <-state.Changed():
		case <-retry:
		}
	}
}

// carryOut copies and releases a move's slots.
func (s *sequencer) carryOut(ctx context.Context, move meta.Move, fenceFirst bool) error {
	var leaving *slots.Set
	s.underLock(func() {
		if transit := s.machine.Transit(); transit.Stage == fsm.Ended && transit.Move < move.ID && s.ownsItsShare() {
			owned := s.machine.Owned()
			size := min(moveBytes, max(s.host.Budget.Limit(move.From)/moveShare, fsm.ParcelBytes))
			fitting := int(size) * owned.Len() / max(s.machine.Store().Stats().UsedBytes, 1)
			leaving = owned.Last(min(move.Slots, max(fitting, 1)))
		}
	})
	if leaving == nil {
		return errBusy
	}
	m := mover{s: s, to: move.To, leaving: leaving}
	m.next.Attempt = fsm.Attempt{Move: move.ID, Term: s.reign.Term(), Number: s.replica.attempts.Add(1)}
	if err := m.run(ctx, fenceFirst); err != nil {
		return err
	}
	fault.Reach("move-released")
	return nil
}

// decide ends a move whose slots are released, and tells the other nodes. Each leader
// does so before it drops the keys, even if the move has ended: a survivor that had
// dropped them and did not know where they went would lose them.
func (s *sequencer) decide(ctx context.Context) error {
	var transit fsm.Transit
	s.underLock(func() { transit = s.machine.Transit() })
	if transit.Stage != fsm.Released || s.transit.decided.Load() == transit.Move {
		return nil
	}
	if err := s.host.Meta.FinishMove(ctx, transit.Move, transit.Slots); err != nil {
		return err
	}
	fault.Reach("move-decided")
	s.transit.decided.Store(transit.Move)
	signal(s.inbox.arrived) // a round follows the layout
	return nil
}

// mover makes one attempt, up to the release.
type mover struct {
	s         *sequencer
	to        slots.Shard
	leaving   *slots.Set
	departure *fsm.Departure
	next      protocol.Delivery
	fenced    bool
	request   []byte
}

func (m *mover) run(ctx context.Context, fenceFirst bool) error {
	s, r := m.s, m.s.replica
	if !m.replicated() {
		return errLagging
	}
	if err := m.checkMetadata(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	m.departure, m.next.Slots = s.machine.Depart(m.leaving), m.leaving.Ranges()
	r.mu.Unlock()
	defer func() {
		s.inbox.put(call{task: s.lowerFence})
		r.mu.Lock()
		defer r.mu.Unlock()
		s.machine.EndDeparture(m.departure)
	}()
	if !fenceFirst {
		if err := m.copy(ctx); err != nil {
			return err
		}
	}
	if err := m.fence(ctx); err != nil {
		return err
	}
	fault.Reach("move-fenced")
	copied := m.next.Index
	for last := false; !last; {
		shipment, err := m.ship(ctx, false)
		if last = shipment.Last; err != nil {
			return err
		}
	}
	// A replica that lacks a single parcel lacks only the latest writes.
	if (fenceFirst || m.next.Index > copied+1) && !m.replicated() {
		return errLagging
	}
	fault.Reach("move-sent")
	released := false
	if err := s.inRound(ctx, func() { released = s.release(m.next.Move, m.departure) }); err != nil || released {
		return err
	}
	return errSpoiled
}

// checkMetadata keeps slots from being released while nothing could be decided.
func (m *mover) checkMetadata(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, amendTimeout)
	defer cancel()
	return m.s.host.Meta.Sync(ctx)
}

// replicated reports whether all of the target's voters have what was sent. Old
// keys must not depend on a majority: `flotilla recover` may go on with any one.
func (m *mover) replicated() bool {
	reply, err := m.s.host.Router.To(m.to).Call(protocol.Replicated, protocol.NewRequest(nil, m.to), time.Now().Add(m.s.patience()))
	return err == nil && reply.Status == protocol.OK
}

// copy returns when every replica of the target has the keys, and little is left to
// send or it is clear that writes outrun it. Only the walk is paced, since catching up is a race.
func (m *mover) copy(ctx context.Context) error {
	var walk uint64
	for walked, told := false, false; ; {
		before := m.next.Index
		shipment, err := m.ship(ctx, !walked)
		if err != nil {
			return err
		}
		if !walked {
			walked, walk = shipment.Walked, m.next.Index
		}
		switch ending := shipment.Last && m.next.Index-before <= briefParcels || m.next.Index > 3*walk+4*briefParcels; {
		case ending && m.replicated():
			return m.checkMetadata(ctx)
		case ending && !told:
			told = true
			m.s.replica.logger.Info("a move of slots waits for a replica of its target to catch up", "to", m.to)
		}
	}
}

func (m *mover) fence(ctx context.Context) error {
	raised := make(chan struct{})
	m.s.inbox.put(call{task: func() { m.s.raiseFence(m.leaving, raised) }})
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(m.s.patience()):
		return errBusy
	case <-raised:
	}
	m.fenced = true
	return m.s.inRound(ctx, func() { m.next.Watches = m.s.watches.within(m.leaving) })
}

// patience is how long a move waits for anything while clients may wait for it.
func (s *sequencer) patience() time.Duration { return s.host.Router.Timeout() / 4 }

// ship sends the next shipment. If it is paced, it leaves the target half of the time.
func (m *mover) ship(ctx context.Context, paced bool) (shipment fsm.Shipment, err error) {
	sound, began := false, time.Now()
	if m.s.underLock(func() { shipment, sound = m.departure.Take() }); !sound {
		return shipment, errSpoiled
	}
	return shipment, shipment.Stream(func(changes, frames []byte) error {
		m.next.Changes, m.next.Frames = changes, frames
		if err := m.deliver(ctx); err != nil {
			return err
		}
		m.next.Index, m.next.Slots, m.next.Watches = m.next.Index+1, nil, nil
		if m.fenced {
			m.s.inbox.put(call{task: m.s.noteFenceProgress})
		} else if paced {
			fault.Reach("move-copying")
			time.Sleep(min(time.Since(began), moveRetryPause))
		}
		began = time.Now()
		return nil
	})
}

func (m *mover) deliver(ctx context.Context) error {
	router := m.s.host.Router
	deadline := time.Now().Add(router.Timeout())
	if m.fenced {
		deadline = time.Now().Add(m.s.patience())
	}
	m.request = m.next.AppendTo(protocol.NewRequest(m.request, m.to))
	for ctx.Err() == nil {
		switch reply, err := router.To(m.to).Call(protocol.Deliver, m.request, deadline); {
		case err != nil:
			return fmt.Errorf("shard %d: %w", m.to, err)
		case reply.Status == protocol.OK:
			return nil
		case reply.Status != protocol.Conflict:
			return errSpoiled
		case m.fenced || !router.AwaitMove(deadline): // the transaction may be waiting for the fence
			return errBusy
		}
	}
	return ctx.Err()
}

// inRound runs a task on the sequencer's goroutine, and waits until what it has
// logged has applied.
func (s *sequencer) inRound(ctx context.Context, task func()) error {
	done := make(chan struct{})
	s.inbox.put(call{task: func() {
		task()
		s.afterwards = append(s.afterwards, func() { close(done) })
	}})
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
