package proxy

import (
	"time"
)

const (
	// idleTime is how long a connection keeps buffers of keptBytes or more unused.
	idleTime  = 2 * time.Second
	keptBytes = 4 << 10
	// tightBatchCommands bounds a batch, and so its replies, while the budget is tight.
	tightBatchCommands = 32
	// nameOverheadBytes is what a subscription or a watched key costs beyond its text.
	nameOverheadBytes = 256
)

// holdings is what a connection holds that no buffer's size tells.
type holdings struct {
	subscribedBytes, watchedBytes int
	// shedDue says that the read deadline is set for idleTime.
	shedDue bool
	// batchCommands is how many commands fill a batch.
	batchCommands int
}

// charge brings the connection's part of the budget up to date, and returns how
// much of it is buffers that it could do without.
func (c *conn) charge() (spareBytes int) {
	if c.data.Watched() == 0 {
		c.held.watchedBytes = 0
	}
	spareBytes = c.batch.heldBytes() + cap(c.replies.Buf) + cap(c.muted.Buf) + c.data.HeldBytes()
	bytes := spareBytes + c.multi.bytes + c.held.subscribedBytes + c.held.watchedBytes +
		len(c.profile.name) + len(c.profile.library) + len(c.profile.libraryVersion)
	for _, prefix := range c.tracking.prefixes {
		bytes += len(prefix)
	}
	c.link.Charge(bytes)
	return spareBytes + c.in.SpareBytes()
}

// pace sizes the next batch, between two.
func (c *conn) pace() {
	if c.held.batchCommands = maxBatchCommands; !c.server.budget.Tight() {
		return
	}
	if c.held.batchCommands = tightBatchCommands; c.data.HeldBytes() > sendBytes {
		c.data.Shed()
	}
}

// settleMemory follows the answers to all that was read.
func (c *conn) settleMemory() {
	switch spareBytes := c.charge(); {
	case spareBytes < keptBytes:
	case c.server.budget.Tight():
		c.shed()
	case !c.held.shedDue:
		c.held.shedDue = true
		c.in.SetDeadline(time.Now().Add(idleTime))
	}
}

// checkIdle follows a read that met its deadline.
func (c *conn) checkIdle() {
	c.clearDeadline()
	if time.Since(c.profile.active) > idleTime/2 {
		c.shed()
	} else {
		c.settleMemory()
	}
}

func (c *conn) clearDeadline() {
	c.held.shedDue = false
	c.in.SetDeadline(time.Time{})
}

func (c *conn) shed() {
	c.batch, c.replies.Buf, c.muted.Buf = batch{}, nil, nil
	c.data.Shed()
	c.in.Shrink()
	c.charge()
}

func (b *batch) heldBytes() int {
	return commandOverheadBytes*cap(b.commands) + argumentOverheadBytes*cap(b.args)
}
