package ids

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// A snowflake is a zero bit, 41 bits of milliseconds since Epoch, 10 of worker
// and 12 of sequence.
const (
	// Epoch is 2025-01-01T00:00:00Z, in Unix milliseconds.
	Epoch = 1_735_689_600_000

	sequenceBits = 12
	workerBits   = 10
	timeBits     = 41
	sequences    = 1 << sequenceBits
	workers      = 1 << workerBits

	// maxBorrowed is how far a burst may carry ids ahead of the clock.
	maxBorrowed = 10 * time.Millisecond
)

// ErrClockBeyondRange is a reply.
var ErrClockBeyondRange = errors.New("ERR this node's clock is beyond the year 2094, the last that a snowflake can hold")

// Parts are what a snowflake is made of.
type Parts struct{ UnixMillis, Worker, Sequence int64 }

// Decode takes a snowflake apart.
func Decode(id int64) Parts {
	return Parts{id>>(workerBits+sequenceBits) + Epoch, id >> sequenceBits % workers, id % sequences}
}

// sinceEpoch is at least 1, which keeps ids positive whatever the clock says.
func sinceEpoch(t time.Time) int64 { return max(t.UnixMilli()-Epoch, 1) }

// Snowflakes makes one node's snowflakes, each above the last. It takes a lease
// at its first use, and renews it ahead of time for as long as it is used. It is
// safe for concurrent use.
type Snowflakes struct {
	metadata Metadata
	now      func() time.Time
	timeout  time.Duration
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc

	mu    sync.Mutex
	lease lease
	// The next id has at least this time and sequence.
	millis, sequence int64
	// paidUntil is when the milliseconds borrowed so far will have passed.
	paidUntil time.Time
	renewal   *renewal
}

// renewal is a request for a lease that is under way.
type renewal struct {
	done chan struct{}
	err  error
}

// NewSnowflakes returns a generator that reads the wall clock with now, and
// waits up to timeout for a lease.
func NewSnowflakes(metadata Metadata, now func() time.Time, timeout time.Duration) *Snowflakes {
	s := &Snowflakes{metadata: metadata, now: now, timeout: timeout}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close ends any request for a lease.
func (s *Snowflakes) Close() {
	s.cancel()
	s.mu.Lock()
	r := s.renewal
	s.mu.Unlock()
	if r != nil {
		<-r.done
	}
}

// Fill fills ids with new snowflakes. Its errors are replies.
func (s *Snowflakes) Fill(ids []int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(ids) > 0 {
		if err := s.advance(); err != nil {
			return err
		}
		n := min(int64(len(ids)), sequences-s.sequence)
		first := s.millis<<(workerBits+sequenceBits) | s.lease.worker<<sequenceBits | s.sequence
		for i := range n {
			ids[i] = first + i
		}
		ids, s.sequence = ids[n:], s.sequence+n
	}
	return nil
}

// advance moves on to a millisecond that is leased and has ids left. The time of
// ids never goes back: while the clock is behind, it moves only as they run out.
func (s *Snowflakes) advance() error {
	for {
		switch now := sinceEpoch(s.now()); {
		case now >= 1<<timeBits-leaseMillis || s.millis >= 1<<timeBits-1:
			return ErrClockBeyondRange
		case now > s.millis:
			s.millis, s.sequence = now, 0
		case s.sequence == sequences:
			s.borrow()
		}
		if s.millis < s.lease.until {
			if s.lease.until-s.millis < leaseMillis/2 {
				s.renew()
			}
			return nil
		}
		if err := s.awaitLease(); err != nil {
			return err
		}
	}
}

// borrow takes the next millisecond early, but no faster than time passes.
func (s *Snowflakes) borrow() {
	if now := time.Now(); s.paidUntil.Before(now) {
		s.paidUntil = now
	}
	s.paidUntil = s.paidUntil.Add(time.Millisecond)
	time.Sleep(time.Until(s.paidUntil) - maxBorrowed)
	s.millis, s.sequence = s.millis+1, 0
}

// awaitLease lets go of the lock while it waits.
func (s *Snowflakes) awaitLease() error {
	// A floor further ahead than a lease means that this clock is behind. Ids then start at the floor.
	if wait := floorOf(s.metadata.State()) - s.millis; wait > 0 && wait <= leaseMillis {
		return fmt.Errorf("UNAVAILABLE snowflakes resume in %d s, when every lease from before the recovery has ended", (wait+999)/1000)
	}
	r := s.renew()
	s.mu.Unlock()
	<-r.done
	s.mu.Lock()
	if r.err != nil {
		return fmt.Errorf("UNAVAILABLE this node cannot lease a range of snowflakes: %w", r.err)
	}
	return nil
}

func (s *Snowflakes) renew() *renewal {
	if s.renewal != nil {
		return s.renewal
	}
	r, held, at := &renewal{done: make(chan struct{})}, s.lease, s.millis
	s.renewal = r
	go func() {
		defer close(r.done)
		ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
		defer cancel()
		granted, err := acquire(ctx, s.metadata, held, at)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.renewal, r.err = nil, err; err == nil {
			s.adopt(granted)
		}
	}()
	return r
}

func (s *Snowflakes) adopt(granted lease) {
	if granted.from != s.lease.from || granted.worker != s.lease.worker {
		// A lower worker number in the same millisecond would give a lower id.
		s.millis, s.sequence = max(s.millis+1, granted.from), 0
	}
	s.lease = granted
}
