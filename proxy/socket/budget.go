package socket

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// turnPatience is how long a large request waits for another's turn to end. A
// client that stops halfway through its own must not hold the others for long.
const turnPatience = 2 * time.Second

// ErrOverBudget is why a client that holds too much is dropped.
var ErrOverBudget = errors.New("the memory held for clients is over --max-client-memory, and this one held the most")

// Budget bounds the memory that all of a node's connections hold.
//
// Above half of it, it is tight, and clients are slowed down: buffers stop
// growing for pipelines, large requests take turns, and a client's requests wait
// until it has read its replies. Above all of it, its owner drops clients.
type Budget struct {
	limit   int64
	used    atomic.Int64
	overrun chan struct{}

	turn      chan struct{} // full while a large request has the turn
	turnTaken atomic.Int64  // when, in Unix nanoseconds
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget {
	return &Budget{limit: limit, overrun: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
}

// Used returns the bytes that connections hold.
func (b *Budget) Used() int64 { return b.used.Load() }

// Tight reports whether over half of the budget is used.
func (b *Budget) Tight() bool { return b.used.Load() > b.limit/2 }

// Exceeded reports whether more than all of it is.
func (b *Budget) Exceeded() bool { return b.used.Load() > b.limit }

// Overrun signals that the budget has been exceeded.
func (b *Budget) Overrun() <-chan struct{} { return b.overrun }

// account is one connection's part of a Budget. It is safe for concurrent use.
type account struct {
	*Budget
	mu              sync.Mutex
	held            int64
	hasTurn, closed bool
}

// set changes one of the amounts that make up the account.
func (a *account) set(amount *int, bytes int) {
	if *amount == bytes {
		return
	}
	change := int64(bytes - *amount)
	*amount = bytes
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return
	}
	if a.held += change; a.used.Add(change) > a.limit && change > 0 {
		signal(a.overrun)
	}
}

func (a *account) bytes() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.held
}

// awaitTurn waits, while the budget is tight, for as long as other large requests
// keep passing the turn on.
func (a *account) awaitTurn() {
	a.mu.Lock()
	exempt := a.hasTurn || a.closed
	a.mu.Unlock()
	for !exempt && a.Tight() {
		select {
		case a.turn <- struct{}{}:
			a.turnTaken.Store(time.Now().UnixNano())
			a.mu.Lock()
			defer a.mu.Unlock()
			if a.hasTurn = !a.closed; a.closed {
				<-a.turn
			}
			return
		case <-time.After(turnPatience / 20):
			exempt = time.Since(time.Unix(0, a.turnTaken.Load())) > turnPatience
		}
	}
}

func (a *account) endTurn() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.hasTurn {
		a.hasTurn = false
		<-a.turn
	}
}

// close gives back all that the account holds, and stops counting.
func (a *account) close() {
	a.mu.Lock()
	a.used.Add(-a.held)
	a.held, a.closed = 0, true
	a.mu.Unlock()
	a.endTurn()
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
