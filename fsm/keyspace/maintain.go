package keyspace

import (
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/arena"
	"github.com/flotilla-cache/flotilla/slots"
)

// Budgets count units of work, each about that of visiting one key: a tenth of
// a microsecond.
const (
	pageCost   = 200
	regionCost = 5000
)

// Tick tells the time to a store that may go without writes, so that Maintain
// can age its stamps. Call it every few minutes or more often, with the write lock.
func (s *Store) Tick(now int64) { s.clock = now }

// Maintain does about budget units of housekeeping, and reports whether more is
// left. It frees flushed databases, compacts sparse pages, returns empty ones to
// the system and ages stamps. It changes nothing logical, so each replica calls
// it at its own pace, between commands, with the write lock.
func (s *Store) Maintain(budget int) (more bool) {
	budget = s.dropStrays(s.freeFlushed(budget))
	for _, d := range &s.dbs {
		if d == nil {
			continue
		}
		for budget > 0 && (d.records.ReleasePage() || d.buckets.ReleasePage()) {
			budget -= pageCost
		}
		if budget > 0 {
			budget = d.age(s.clock, d.compact(budget))
		}
	}
	return budget <= 0
}

func (s *Store) freeFlushed(budget int) int {
	s.flushed = slices.DeleteFunc(s.flushed, func(d *database) bool {
		for ; budget > 0 && d.snapshot.of == nil; budget -= regionCost {
			if !d.dismantle() {
				return true
			}
		}
		return false
	})
	return budget
}

// dismantle frees a part of a flushed database, and reports whether there was one.
func (d *database) dismantle() bool {
	records, buckets := d.records.Dismantle(), d.buckets.Dismantle()
	return records || buckets
}

type compactionState struct {
	running bool
	next    position
}

// compact walks the index and moves cells out of draining pages. It returns
// what is left of the budget.
func (d *database) compact(budget int) int {
	c := &d.compaction
	if !c.running {
		records, buckets := d.records.StartCompaction(), d.buckets.StartCompaction()
		if !records && !buckets {
			return budget
		}
		*c = compactionState{running: true}
	}
	for p, ok := d.seek(c.next); ok; p, ok = d.after(&p) {
		if budget <= 0 {
			c.next = p.pos
			return 0
		}
		for used := p.used(); used != 0; used = used.rest() {
			p.refs[used.first()] = d.records.Relocate(p.refs[used.first()])
		}
		budget -= 1 + p.used().len()
		span := p.span(p.depth())
		if moved := link(d.buckets.Relocate(arena.Ref(span[0]))); moved != span[0] {
			span.fill(moved)
			p.tags, p.state = [bucketWidth]byte{}, 0
			p.bucket = d.bucketAt(moved)
		}
	}
	d.records.FinishCompaction()
	d.buckets.FinishCompaction()
	c.running = false
	return 0 // The emptied pages are still to be released.
}

// Active expiry keeps no list of deadlines, which would cost more memory than
// the rest of the index. Each database and each slot has a lower bound of its
// deadlines, and a sweep enters only those whose bound has passed. On entering
// it clears the bound, which every key that it meets, and every write, lowers
// again. Keys that it reports count too, so they are found again if their
// expiry never reaches the log.
type sweepState struct {
	earliest int64
	running  bool
	next     position
}

func earlier(a, b int64) int64 {
	if a == 0 || (b != 0 && b < a) {
		return b
	}
	return a
}

func (d *database) expectDeadline(slot slots.Slot, deadline int64) {
	d.slots[slot].earliest = earlier(d.slots[slot].earliest, deadline)
	d.sweep.earliest = earlier(d.sweep.earliest, deadline)
}

// Sweep looks at about budget keys, from where it last stopped, and calls due
// for each that has passed a deadline, its own or an inner one. due must copy
// the key, and have it passed to Gate.Expire through the log. Sweep reports
// whether it stopped before the end of a pass. It needs the read lock, and only
// one may run at a time.
func (s *Store) Sweep(now int64, budget int, due func(db int, key []byte)) (more bool) {
	dueIfOwned := func(db int, key []byte) {
		if !s.isHidden(key) {
			due(db, key)
		}
	}
	for ; s.sweepDB < allDatabases; s.sweepDB++ {
		d := s.dbs[s.sweepDB]
		if d == nil {
			continue
		}
		if !d.sweep.running && passed(d.sweep.earliest, now) {
			d.sweep = sweepState{running: true}
		}
		for d.sweep.running {
			if budget <= 0 {
				return true
			}
			budget -= d.sweepStep(now, s.sweepDB, dueIfOwned)
		}
	}
	s.sweepDB = 0
	return false
}

// sweepStep passes one bucket or one whole slot, and returns the cost.
func (d *database) sweepStep(now int64, db int, due func(db int, key []byte)) (cost int) {
	pos := d.sweep.next
	slot := &d.slots[pos.slot()]
	entering := pos == slotStart(pos.slot())
	next := slotStart(pos.slot() + 1)
	switch {
	case len(slot.root) == 0:
		slot.earliest = 0
	case entering && !passed(slot.earliest, now):
		d.sweep.earliest = earlier(d.sweep.earliest, slot.earliest)
	default:
		if entering {
			slot.earliest = 0
		}
		p := d.placeOf(pos)
		for timed := p.timed(); timed != 0; timed = timed.rest() {
			key, e := d.decode(d.recordAt(p.bucket, timed.first()))
			deadline := d.cfg.nextDeadline(&e)
			d.expectDeadline(pos.slot(), deadline)
			if passed(deadline, now) {
				due(db, key)
			}
		}
		next, cost = p.end(), 1+p.timed().len()
	}
	d.sweep.next, d.sweep.running = next, next != 0
	return cost
}
