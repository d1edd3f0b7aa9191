package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

const scaleFactor = 10

// sizedNode is one node, and the delays that were seen while it was loaded.
type sizedNode struct {
	*system
	keys               int
	growth, overwrites delays
}

func scaleRows(b *bench) {
	heading := fmt.Sprintf("one node with %d keys, against one with %d. A delay is that of a client that sends a GET or a SET each millisecond.\n"+
		"Keys are added, and then overwritten until a snapshot is taken. The usual delay is the p99 of the overwriting, outside snapshots",
		scaleFactor*b.Keys, b.Keys)
	small := once(func() sizedNode { return b.grow(b.Keys) })
	large := once(func() sizedNode { return b.grow(scaleFactor * b.Keys) })
	b.row(heading, "delay while the table grows", func() string { return b.beyondUsual(large().growth.calm, large().overwrites.calm) })
	b.row(heading, "delay during a snapshot", func() string { return b.beyondUsual(large().overwrites.inSnapshot, large().overwrites.calm) })
	b.row(heading, "restart after that snapshot", func() string {
		less, more := b.restart(small().system, small().keys+1).Seconds(), b.restart(large().system, large().keys+1).Seconds() // and the probe's
		return fmt.Sprintf("%.2f s against %.2f s: %.1fx", more, less, more/less) + verdict(more <= scaleFactor*less, fmt.Sprint(scaleFactor, "x at most"))
	})
	for _, l := range []load{b.gets(16), b.gets(64), b.sets(16), b.sets(64)} {
		b.row(heading, fmt.Sprintf("%s P%d", nameOf(l.commands), l.depth), func() string { return b.atBothSizes(l, small(), large()) })
	}
	b.row(heading, fmt.Sprintf("%d more keys that expire at once", b.Keys), func() string { return b.massExpiry(large().system) })
}

// grow starts a node and loads it. It returns just after a snapshot of all the keys.
func (b *bench) grow(keys int) sizedNode {
	// The default, unless the keys are so few that a snapshot would be long in coming.
	retention := min(64*mebibyte, max(128*b.Keys, 4*mebibyte))
	n := sizedNode{system: b.flotilla(1, 1, "--log-retention", strconv.Itoa(retention)), keys: keys}
	l := load{commands: b.sets(1).commands, keys: keys, clients: 2, depth: 250}
	n.growth = b.watch(n.system, func(*watcher) { b.fillWith(l, n.system) })
	b.quiesce(n.system)
	l.keys = min(max(b.Keys/scaleFactor, 5000), keys) // in short rounds, to leave little log after the snapshot
	n.overwrites = b.watch(n.system, func(w *watcher) {
		for round := 0; w.snapshots.Load() == 0; round++ {
			if round*l.keys > 4*keys+retention/valueBytes {
				b.Fatalf("saw no snapshot in %d writes", round*l.keys)
			}
			b.fillWith(l, n.system)
		}
	})
	return n
}

func (b *bench) atBothSizes(l load, small, large sizedNode) string {
	const leastShare = 0.75
	keys := map[*system]int{small.system: small.keys, large.system: large.keys}
	sized := func(s *system) load {
		l.keys = keys[s]
		return l
	}
	medians := b.measure(contest{
		systems: func() lineup { return lineup{small.system, large.system} },
		run: func(s *system, _ load, length time.Duration, earlier sample) sample {
			return b.drive(s, sized(s), length, earlier)
		},
		verify: func(s *system) { b.inspect(s, sized(s)) },
	})
	less, more := medians[0], medians[1]
	share := more.perSecond / less.perSecond
	return fmt.Sprintf("%.0f a second against %.0f: %.2fx; CPU %.2f µs against %.2f", more.perSecond, less.perSecond, share, more.cpuMicros, less.cpuMicros) +
		verdict(share >= leastShare, fmt.Sprint(leastShare, "x"))
}

// massExpiry adds keys that all expire in the same millisecond. The usual delay
// is that of the time just before.
func (b *bench) massExpiry(s *system) string {
	conn := b.dial(s)
	b.watch(s, func(*watcher) {}) // makes the probe's keys
	lasting := conn.Must("DBSIZE").Int
	loading := timed(func() { b.fill(b.Keys, script("SET brief:__rand_int__ __data__"), s) })
	deadline := time.Now().Add(2*loading + b.Length + time.Second/2)
	b.fill(b.Keys, script("PEXPIREAT brief:__rand_int__ %d", deadline.UnixMilli()), s)
	conn.Expect(fmt.Sprint(lasting+int64(b.Keys)), "DBSIZE")
	before := b.watch(s, func(*watcher) { time.Sleep(time.Until(deadline) - 20*time.Millisecond) })
	during := b.watch(s, func(*watcher) {
		harness.Eventually(b, "the keys to go", func() error {
			if left := conn.Must("DBSIZE").Int - lasting; left > 0 {
				return fmt.Errorf("%d are left", left)
			}
			return nil
		})
	})
	gone := time.Since(deadline)
	return fmt.Sprintf("gone in %.1f s", gone.Seconds()) + verdict(gone < 5*time.Second, "5 s") + "; " + b.beyondUsual(during.all(), before.all())
}
