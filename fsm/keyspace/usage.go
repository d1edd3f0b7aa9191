package keyspace

import "math"

// Usage is how a key has been used on one replica. It is no part of the logical
// state: it steers the leader's choice of victims, and only OBJECT reveals it.
type Usage struct {
	// LastUsed is in Unix milliseconds.
	LastUsed int64
	// Count is Redis's logarithmic counter of uses, as it stood at LastUsed.
	Count uint8
}

// The counter works as Redis's does with its default lfu-log-factor and
// lfu-decay-time.
const (
	// InitialCount is a new key's, which gives it time to be used again.
	InitialCount = 5
	countFactor  = 10
	minute       = 60_000
)

// IdleSeconds returns how long the key has gone unused.
func (u Usage) IdleSeconds(now int64) int64 { return max(now-u.LastUsed, 0) / 1000 }

// Frequency returns Count, less one for each minute since the last use.
func (u Usage) Frequency(now int64) uint8 {
	return uint8(max(int64(u.Count)-max(now/minute-u.LastUsed/minute, 0), 0))
}

// stamp packs a Usage into 20 bits of a record's header, in one of three forms:
//
//	1   time in ticks (19 bits)                recent: wraps after 9 hours
//	01  time in minutes (10 bits), Count (8)   counted: wraps after 17 hours
//	00  time in minutes (18 bits)              old: wraps after 182 days
//
// A use writes the counted form under an LFU policy, and else the recent one.
// Maintain rewrites both in the old form before they wrap, by when any count has
// decayed. A stamp names its own form, so the policy may change at any time.
type stamp uint32

const (
	stampBits   = 20
	recentForm  = 1 << 19
	countedForm = 1 << 18

	tick = 64
	// oldAfter is the age at which a stamp takes the old form, and agingPeriod
	// how often Maintain looks for those that are due.
	oldAfter    = (math.MaxUint8 + 1) * minute
	agingPeriod = 120 * minute
	// A stamp up to maxSkew ahead comes from another node's clock, not from long ago.
	maxSkew = 60 * minute
	// oldest is the age at which an old stamp stops aging, short of its wrap.
	oldest = 180 * 24 * 60 * minute
)

func recentStamp(at int64) stamp { return recentForm | stamp(at/tick)%recentForm }

func countedStamp(at int64, count uint8) stamp {
	return countedForm | stamp(at/minute)<<8%countedForm | stamp(count)
}

// stampOf packs u, in the counted form if asked to and if u is not old.
func stampOf(u Usage, counted bool, now int64) stamp {
	switch at := min(u.LastUsed, now); {
	case now-at >= oldAfter:
		return stamp(max(at, now-oldest)/minute) % countedForm
	case counted:
		return countedStamp(at, u.Count)
	default:
		return recentStamp(at)
	}
}

func (s stamp) counted() bool { return s&(recentForm|countedForm) == countedForm }

func (s stamp) usage(now int64) Usage {
	switch {
	case s >= recentForm:
		return Usage{unwrap(s, recentForm, tick, now), InitialCount}
	case s >= countedForm:
		return Usage{unwrap(s>>8, countedForm>>8, minute, now), uint8(s)}
	default:
		return Usage{unwrap(s, countedForm, minute, now), 0}
	}
}

// unwrap returns the latest time that a clock of the given unit and period, a
// power of two, showed this reading.
func unwrap(reading stamp, period, unit, now int64) int64 {
	latest := (now + maxSkew) / unit
	return (latest - (latest-int64(reading))&(period-1)) * unit
}

// aged returns s, which was valid at then, as it should be at now.
func (s stamp) aged(then, now int64) stamp { return stampOf(s.usage(then), s.counted(), now) }

// use is one use of a key. The zero value is a look that does not count.
type use struct {
	at int64
	// dice decides whether the counter rises.
	dice uint32
	// counted is set under an LFU policy.
	counted bool
}

// first returns a new key's stamp.
func (u use) first() stamp {
	if u.counted {
		return countedStamp(u.at, InitialCount)
	}
	return recentStamp(u.at)
}

// after returns the stamp that follows s.
func (u use) after(s stamp) stamp {
	if !u.counted {
		return recentStamp(u.at)
	}
	count := s.usage(u.at).Frequency(u.at)
	odds := uint64(max(int(count)-InitialCount, 0)*countFactor + 1)
	if count < math.MaxUint8 && uint64(u.dice)*odds>>32 == 0 {
		count++
	}
	return countedStamp(u.at, count)
}

// use returns a use at the command's time.
func (g *Gate) use() use {
	g.dice += 0x9e3779b9 // A Weyl sequence, mixed so that no rhythm of uses is lucky.
	dice := (g.dice ^ g.dice>>16) * 0x85ebca6b
	return use{at: g.now, dice: (dice ^ dice>>13) * 0xc2b2ae35}
}

// Usage returns how an existing key has been used on this replica.
func (g *Gate) Usage(key []byte) Usage { return g.space.usage(g.locate(key), g.now) }

// IdleSeconds returns how long an existing key has gone unused on this replica.
func (g *Gate) IdleSeconds(key []byte) int64 { return g.Usage(key).IdleSeconds(g.now) }

// SetUsage gives a key that the handler has just stored a past, as RESTORE does.
func (g *Gate) SetUsage(key []byte, u Usage) {
	s, ok := g.space.(*Store)
	if !ok || g.readOnly {
		return
	}
	if r := s.recordOf(g.locate(key)); r != nil {
		r.setStamp(stampOf(u, s.Policy().CountsUses(), g.now))
	}
}

// Policy returns this replica's eviction policy. Replicas learn of a new one at
// different times, so it may decide a reply but never a change.
func (g *Gate) Policy() Policy { return g.space.Policy() }

type agingState struct {
	// lastAt is when the last pass began.
	lastAt  int64
	running bool
	next    position
}

// age rewrites stamps before they wrap. It returns what is left of the budget.
func (d *database) age(now int64, budget int) int {
	a := &d.aging
	if !a.running {
		if max(now-a.lastAt, a.lastAt-now) < agingPeriod {
			return budget
		}
		*a = agingState{lastAt: now, running: true}
	}
	for p, ok := d.seek(a.next); ok; p, ok = d.after(&p) {
		if budget <= 0 {
			a.next = p.pos
			return 0
		}
		for used := p.used(); used != 0; used = used.rest() {
			r := d.recordAt(p.bucket, used.first())
			if s := r.stamp(); now-s.usage(now).LastUsed >= oldAfter {
				r.setStamp(s.aged(now, now))
			}
		}
		budget -= 1 + p.used().len()
	}
	a.running = false
	return budget
}
