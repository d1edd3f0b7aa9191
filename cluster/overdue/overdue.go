// Package overdue tells every node which scripts have run for longer than
// busy-reply-threshold, so that clients can be told BUSY and can kill them.
//
// A notice is a lease, which the script renews as it runs. So one that is never
// withdrawn, because its node has died, holds nobody up for long.
package overdue

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/poll"
)

const (
	lease         = 2 * time.Second
	renewInterval = lease / 4
	// tellTimeout bounds how long a silent node can hold a script up.
	tellTimeout = 250 * time.Millisecond
)

// Script is a script that is overdue.
type Script struct {
	ID uint64
	// Function is the name of a function, or empty for a script.
	Function string
	// Command is the start of the command that runs it.
	Command [][]byte
	Elapsed time.Duration
}

type notice struct {
	Script
	heard time.Time
}

// Board is one node's view of the cluster's overdue scripts. It is safe for
// concurrent use.
type Board struct {
	posting              poll.Topic[Script, bool]
	withdrawing, killing poll.Topic[uint64, bool]
	inUse                atomic.Bool

	mu      sync.Mutex
	notices map[uint64]notice
	// killers end the scripts that run on this node.
	killers map[uint64]func()
}

// NewBoard returns a board on a desk whose links have not started yet.
func NewBoard(desk *poll.Desk) *Board {
	b := &Board{notices: map[uint64]notice{}, killers: map[uint64]func(){}}
	b.posting = poll.NewTopic(desk, "overdue-post", func(s Script) bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.notices[s.ID] = notice{s, time.Now()}
		b.inUse.Store(true)
		return true
	})
	b.withdrawing = poll.NewTopic(desk, "overdue-withdraw", func(id uint64) bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.notices, id)
		return true
	})
	b.killing = poll.NewTopic(desk, "overdue-kill", func(id uint64) bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		kill, here := b.killers[id]
		if here {
			kill()
		}
		return here
	})
	return b
}

// Busy reports whether any script is overdue. If none is, it costs one atomic load.
func (b *Board) Busy() bool { return b.inUse.Load() && len(b.Scripts()) > 0 }

// Scripts returns the overdue scripts, in no order.
func (b *Board) Scripts() (scripts []Script) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, n := range b.notices {
		if age := time.Since(n.heard); age > lease {
			delete(b.notices, id)
		} else {
			n.Elapsed += age
			scripts = append(scripts, n.Script)
		}
	}
	b.inUse.Store(len(scripts) > 0)
	return scripts
}

// Kill ends a script wherever it runs, and reports whether it still ran.
func (b *Board) Kill(ctx context.Context, id uint64) (killed bool) {
	for _, here := range b.killing.AskAll(ctx, id) {
		killed = killed || here
	}
	return killed
}

// Notice is a running script's entry on every board. The script's goroutine uses it.
type Notice struct {
	board  *Board
	script Script
}

// Post announces a script, and sets its ID. kill must not block, and is not
// called after Withdraw.
func (b *Board) Post(s Script, kill func()) *Notice {
	s.ID = rand.Uint64()
	b.mu.Lock()
	b.killers[s.ID] = kill
	b.mu.Unlock()
	tell(b.posting, s)
	return &Notice{b, s}
}

// Renew extends the lease, if it is time to.
func (n *Notice) Renew(elapsed time.Duration) {
	if elapsed-n.script.Elapsed >= renewInterval {
		n.script.Elapsed = elapsed
		tell(n.board.posting, n.script)
	}
}

// Withdraw takes the notice down.
func (n *Notice) Withdraw() {
	n.board.mu.Lock()
	delete(n.board.killers, n.script.ID)
	n.board.mu.Unlock()
	tell(n.board.withdrawing, n.script.ID)
}

// tell waits for the answers, which keeps one script's messages in order.
func tell[Q any](topic poll.Topic[Q, bool], news Q) {
	ctx, cancel := context.WithTimeout(context.Background(), tellTimeout)
	defer cancel()
	topic.AskAll(ctx, news)
}
