package txn

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
)

// Convoys
//
// A transaction holds its keys through three log writes, so one by one, those on
// a hot key would be slow. Instead a unit that names a key which this node is
// already writing waits in line, and the units that have queued meanwhile run one
// after another in a single transaction: a convoy. Its first unit's goroutine
// does the work, and then hands the line to the first of the next.
//
// No unit fails for another's reason. One that is dropped leaves the convoy,
// which starts again. If a shard is in trouble the whole line breaks up, and each
// unit runs alone. Only a commit whose answer was lost is in doubt for all in it.
const (
	convoyUnits = 128
	// convoyTime is for how long a convoy starts further units, once it has its locks.
	convoyTime = 20 * time.Millisecond
	// maxRiderKeys keeps a bulk write from lining up behind, and holding up, so many others.
	maxRiderKeys = 16
)

// rider is a unit in a line.
type rider struct {
	*unit
	keys []string
	// turn gives the convoy that it is to lead. It is closed if another has done so.
	turn chan []*rider
}

// line is a running convoy's keys, and those who wait for one of them.
type line struct {
	keys    []string
	waiting []*rider
}

type lines struct {
	mu    sync.Mutex
	byKey map[string]*line
}

// join lines r up. It reports whether the line is new, and r must lead it.
func (ls *lines) join(r *rider) (l *line, leads bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, key := range r.keys {
		if l = ls.byKey[key]; l != nil {
			r.turn, l.waiting = make(chan []*rider, 1), append(l.waiting, r)
			return l, false
		}
	}
	l = new(line)
	ls.assign(l, []*rider{r})
	return l, true
}

// assign gives a line those keys of its convoy that no other line has.
func (ls *lines) assign(l *line, convoy []*rider) {
	if ls.byKey == nil {
		ls.byKey = map[string]*line{}
	}
	for _, key := range l.keys {
		delete(ls.byKey, key)
	}
	l.keys = l.keys[:0]
	for _, r := range convoy {
		for _, key := range r.keys {
			if ls.byKey[key] == nil {
				ls.byKey[key], l.keys = l, append(l.keys, key)
			}
		}
	}
}

// advance starts the line's next convoy, headed by those that the last had no room for.
func (ls *lines) advance(l *line, left []*rider) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	waiting := slices.Concat(left, l.waiting)
	convoy := waiting[:min(len(waiting), convoyUnits)]
	l.waiting = waiting[len(convoy):]
	if ls.assign(l, convoy); len(convoy) > 0 {
		convoy[0].turn <- convoy
	}
}

// breakUp ends a line, and returns those who waited in it.
func (ls *lines) breakUp(l *line) []*rider {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.assign(l, nil)
	return l.waiting
}

// runInConvoy settles u, unless it has to run alone.
func (c *Coordinator) runInConvoy(u *unit) {
	p := u.program
	claim := program.ClaimOf(p.Commands, nil)
	waits := len(p.Watch.Keys) > 0 || !p.Atomic && p.Commands[0].Spec.Is(command.Blocking)
	if waits || claim.Shared || claim.All || len(claim.Keys) == 0 || len(claim.Keys) > maxRiderKeys {
		return
	}
	r := &rider{unit: u, keys: claim.Keys}
	l, leads := c.lines.join(r)
	convoy := []*rider{r}
	if !leads {
		if convoy, leads = <-r.turn; !leads {
			return
		}
	}
	sound := c.lead(convoy)
	var released, left []*rider
	for _, other := range convoy[1:] {
		if other.settled || !sound {
			released = append(released, other)
		} else {
			left = append(left, other)
		}
	}
	if sound {
		c.lines.advance(l, left)
	} else {
		released = append(released, c.lines.breakUp(l)...)
	}
	for _, other := range released {
		close(other.turn)
	}
}

// lead runs a convoy. It reports whether the shards are fit for another, and then
// it has settled at least the first rider.
func (c *Coordinator) lead(convoy []*rider) (sound bool) {
	t := transaction{Coordinator: c}
	units := make([]*unit, len(convoy))
	for i, r := range convoy {
		units[i] = r.unit
		for _, key := range r.keys {
			t.need(key)
		}
	}
	for len(units) > 0 {
		ran, err := t.try(units)
		switch stopped, ended := errors.AsType[program.Stopped](err); {
		case err == nil:
			return true
		case errors.Is(err, errConflict):
		case errors.Is(err, program.ErrDropped):
			units = ran[:len(ran)-1]
		case ended && (len(convoy) == 1 || fsm.Stop(stopped) == fsm.Uncertain):
			for _, u := range ran {
				u.fail(stopped, t.lastShard)
			}
			return false
		default:
			return false
		}
	}
	return true
}
