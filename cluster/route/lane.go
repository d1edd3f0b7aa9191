package route

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// slowestRate, in bytes a second, extends the time for retries of a huge request.
// One try of it may take longer than the request timeout, with progress all along.
const slowestRate = 16 << 20

// Ticket is a connection's place in a batch. The connection reuses it, and must
// leave it alone from submitting it until the wait group is done.
type Ticket struct {
	Outcome protocol.Outcome
	// Since, if set, is when a blocking command began. Those go first in a batch, by age.
	Since   int64
	encoded []byte
	done    *sync.WaitGroup
}

// HeldBytes returns the size of the buffers that the ticket keeps.
func (t *Ticket) HeldBytes() int { return cap(t.encoded) + cap(t.Outcome.Replies.Buf) }

func (t *Ticket) finish() {
	if cap(t.encoded) > fsm.RecordBytes {
		t.encoded = nil
	}
	t.done.Done()
}

// Read has the leader run read-only commands under its lease.
func (r *Route) Read(run *fsm.Run, t *Ticket, done *sync.WaitGroup) {
	t.Outcome.Reset(run.Version)
	if r.router.ReadHere(r.shard, run, &t.Outcome.Result) {
		return
	}
	t.encoded = run.AppendTo(t.encoded[:0])
	r.reads.submit(t, done)
}

// Write runs commands through the log.
func (r *Route) Write(run *fsm.Run, t *Ticket, done *sync.WaitGroup) {
	t.Outcome.Reset(run.Version)
	t.encoded = run.AppendTo(t.encoded[:0])
	r.writes.submit(t, done)
}

// Evaluate has the leader try a program out, and log what it changed.
func (r *Route) Evaluate(p *protocol.Program, t *Ticket, done *sync.WaitGroup) {
	t.Outcome.Reset(p.Version)
	t.encoded = p.AppendTo(t.encoded[:0])
	r.programs.submit(t, done)
}

// EvaluateInTurn is Evaluate for a program that met a lock. It lines up for its
// first unit's keys in a batch of its own, so that it holds nobody else back,
// and returns when it has its outcome.
func (r *Route) EvaluateInTurn(p *protocol.Program, t *Ticket) {
	l := r.patient.take(r)
	defer r.patient.put(l)
	var done sync.WaitGroup
	t.Outcome.Reset(p.Version)
	t.encoded = p.AppendTo(t.encoded[:0])
	l.submit(t, &done)
	done.Wait()
}

// lanePool holds idle patient lanes, as each costs a session to make.
type lanePool struct {
	mu   sync.Mutex
	idle []*lane
}

func (p *lanePool) take(r *Route) *lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		l := p.idle[last]
		p.idle = p.idle[:last]
		return l
	}
	l := &lane{header: protocol.Batch{Patient: true}}
	l.init(r, protocol.Evaluate)
	return l
}

func (p *lanePool) put(l *lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, l)
}

// lane keeps one batch in flight. What queues meanwhile becomes the next one.
//
// It has no goroutine of its own. Whoever finds it idle sends, whoever receives
// the reply sends the next batch, and only a failure starts a goroutine.
type lane struct {
	route   *Route
	kind    peer.Kind
	onReply func([]byte, error) // made once, so that a batch allocates nothing

	mu    sync.Mutex
	queue []*Ticket // bounded by the connections, which have one each
	busy  bool

	// The rest belongs to the batch in flight.
	tickets  []*Ticket
	request  []byte
	header   protocol.Batch
	headerAt int
	target   peer.NodeID
	sealedAt time.Time
	// bulky says that the shard keeps a large outcome until the next batch.
	bulky bool
}

func (l *lane) init(route *Route, kind peer.Kind) {
	l.route, l.kind, l.onReply = route, kind, l.receive
}

func (l *lane) logged() bool { return l.kind != protocol.Read }

func (l *lane) submit(t *Ticket, done *sync.WaitGroup) {
	t.done = done
	done.Add(1)
	l.mu.Lock()
	l.queue = append(l.queue, t)
	idle := !l.busy
	l.busy = true
	l.mu.Unlock()
	if idle {
		l.sendNext()
	}
}

func (l *lane) sendNext() {
	if !l.seal() {
		return
	}
	if l.logged() && l.header.ID.Session == 0 {
		go l.retry(ErrUnavailable)
		return
	}
	l.target = l.route.Leader()
	l.route.router.links.Go(l.target, l.kind, l.request, l.onReply)
}

// seal makes a batch of what has queued, or else leaves the lane idle.
func (l *lane) seal() bool {
	if cap(l.request) > 4*fsm.RecordBytes {
		l.request = nil
	}
	l.mu.Lock()
	count, size := 0, 0
	for ; count < len(l.queue) && (count == 0 || size+len(l.queue[count].encoded) <= fsm.RecordBytes); count++ {
		size += len(l.queue[count].encoded)
	}
	clear(l.tickets) // or they would keep closed connections in memory
	l.tickets = append(l.tickets[:0], l.queue[:count]...)
	l.queue = slices.Delete(l.queue, 0, count)
	busy := count > 0 || l.bulky
	l.busy = busy
	l.mu.Unlock()
	if !busy {
		return false
	}

	if l.kind == protocol.Evaluate {
		slices.SortStableFunc(l.tickets, func(a, b *Ticket) int {
			return cmp.Compare(cmp.Or(a.Since, math.MaxInt64), cmp.Or(b.Since, math.MaxInt64))
		})
	}
	if l.logged() && time.Since(l.sealedAt) > protocol.RecordLifetime/2 {
		// Had the shard closed the session, a failover would leave this batch in doubt.
		l.header.ID.Session = 0
	}
	l.request, l.sealedAt, l.bulky = protocol.NewRequest(l.request, l.route.shard), time.Now(), false
	if l.logged() {
		l.header.ID.Sequence++
		l.header.Repeated, l.headerAt = count == 0, len(l.request)
		l.request = l.header.AppendTo(l.request)
	}
	for _, t := range l.tickets {
		l.request = wire.Append(l.request, t.encoded)
	}
	return true
}

func (l *lane) receive(payload []byte, err error) {
	reply, err := interpret(l.target, payload, err)
	if err != nil || reply.Status != protocol.OK {
		go l.retry(err)
		return
	}
	l.deliver(reply.Body)
}

func (l *lane) deliver(outcome []byte) {
	l.bulky = l.logged() && len(outcome) > fsm.RecordBytes
	in := wire.NewReader(outcome)
	for _, t := range l.tickets {
		if l.kind == protocol.Evaluate {
			t.Outcome.Decode(&in)
		} else {
			t.Outcome.Result.Decode(&in)
		}
		if in.Err() != nil {
			t.Outcome.Reset(t.Outcome.Replies.Version)
			t.Outcome.Stop = fsm.Uncertain
		}
		t.finish()
	}
	l.sendNext()
}

// retry sends the batch until a leader answers or time is up. first is the
// error of the try that failed.
func (l *lane) retry(first error) {
	deadline := l.route.router.Deadline(l.sealedAt).Add(time.Duration(len(l.request)/slowestRate) * time.Second)
	uncertain := errors.Is(first, ErrUncertain)
	for more := true; more; more = l.route.router.pause(deadline) {
		if l.logged() && !l.prepare(uncertain) {
			continue
		}
		reply, err := l.route.Try(l.route.router.ctx, l.kind, l.request)
		switch {
		case err != nil:
			uncertain = uncertain || errors.Is(err, ErrUncertain)
		case reply.Status == protocol.OK:
			l.deliver(reply.Body)
			return
		default:
			// The session was closed, and with it went any record of this batch.
			if l.header.ID.Session = 0; uncertain {
				deadline = time.Time{}
			}
		}
	}
	l.fail(uncertain && l.logged())
}

// prepare brings the batch's header up to date, and opens a session if need be.
func (l *lane) prepare(repeated bool) bool {
	if l.header.ID.Session == 0 {
		reply, err := l.route.Try(l.route.router.ctx, protocol.OpenSession, protocol.NewRequest(nil, l.route.shard))
		in := wire.NewReader(reply.Body)
		if l.header.ID.Session = fsm.SessionID(in.Uint64()); err != nil {
			return false
		}
	}
	l.header.Repeated = l.header.Repeated || repeated
	l.header.AppendTo(l.request[:l.headerAt])
	return true
}

// fail ends the batch in flight, and all that is held behind it.
func (l *lane) fail(uncertain bool) {
	l.mu.Lock()
	held := l.queue
	l.queue = nil
	l.mu.Unlock()
	for _, t := range l.tickets {
		if t.Outcome.Stop = fsm.Unavailable; uncertain {
			t.Outcome.Stop = fsm.Uncertain
		}
		t.finish()
	}
	for _, t := range held {
		t.Outcome.Stop = fsm.Unavailable
		t.finish()
	}
	l.sendNext()
}
