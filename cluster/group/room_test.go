package group

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/disk/disktest"
)

// fillDisks leaves the nodes unable to write any new file, and writes until their logs have met that.
func (c *cluster) fillDisks(nodes ...*node) {
	c.t.Helper()
	for _, n := range nodes {
		n.disk.Before(func(op disktest.Op, path string) error {
			if op == disktest.Rename && !strings.HasSuffix(path, ".log") {
				return syscall.ENOSPC
			}
			return nil
		})
	}
	for _, n := range nodes {
		eventually(c.t, "the log cannot grow", func() bool {
			leader, reign := c.leader()
			leader.ledger.propose(reign, 100)
			return n.store.room(unlimitedRoom) != nil
		})
	}
}

func (c *cluster) expectWritesRefusedAndReadsServed() {
	c.t.Helper()
	eventually(c.t, "a write is refused", func() bool {
		_, reign := c.leader()
		return errors.Is(reign.Propose(make([]byte, 100)), ErrDiskFull)
	})
	eventually(c.t, "reads are served", func() bool {
		_, reign := c.leader()
		return reign.HasLease()
	})
}

func (c *cluster) expectRecoveryWithSpace() {
	c.t.Helper()
	for _, n := range c.nodes {
		must(c.t, n.Err())
		n.disk.Before(nil)
	}
	c.converge()
}

func TestFullDisksRefuseWritesServeReadsAndRecover(t *testing.T) {
	t.Parallel()
	for name, pick := range map[string]func(*cluster, *node) []*node{
		"all":       func(c *cluster, _ *node) []*node { return c.nodes },
		"followers": (*cluster).others,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, 3)
			c.converge()
			leader, _ := c.leader()
			c.fillDisks(pick(c, leader)...)
			c.expectWritesRefusedAndReadsServed()
			c.expectRecoveryWithSpace()
		})
	}
}

func TestLeaderWithAFullDiskHandsOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 3)
	c.converge()
	full, _ := c.leader()
	c.fillDisks(full)
	c.write(100, 1<<10)
	if leader, _ := c.leader(); leader.CanHandOver(full.id) {
		t.Fatal("a replica with a full disk is fit to lead")
	}
	c.expectRecoveryWithSpace()
}
