package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// snapshotMargin covers the work of a snapshot before its file appears and after it is renamed.
const snapshotMargin = 50 * time.Millisecond

// delays are the times of replies, in milliseconds.
type delays struct{ calm, inSnapshot []float64 }

func (d delays) all() []float64 { return slices.Concat(d.calm, d.inSnapshot) }

type span struct{ from, to time.Time }

// watcher times one client's commands, and notes when a node writes snapshots.
type watcher struct {
	// snapshots counts those that have been seen to finish.
	snapshots        atomic.Int64
	stop             atomic.Bool
	replies, writing []span
}

// watch returns the delays at a system's first node for as long as work runs.
func (b *bench) watch(s *system, work func(*watcher)) (d delays) {
	conn, keys, w := b.dial(s), s.cluster.WaitSettled().Keys("probe"), &watcher{}
	var running errgroup.Group
	defer w.stop.Store(true)
	running.Go(func() error { return w.probe(conn, keys) })
	running.Go(func() error { return w.followSnapshots(s.cluster.Nodes[0].Dir) })
	work(w)
	w.stop.Store(true)
	b.check(running.Wait())
	for _, reply := range w.replies {
		into := &d.calm
		if slices.ContainsFunc(w.writing, func(snapshot span) bool { return reply.from.Before(snapshot.to) && reply.to.After(snapshot.from) }) {
			into = &d.inSnapshot
		}
		*into = append(*into, reply.to.Sub(reply.from).Seconds()*1e3)
	}
	return d
}

// probe writes and reads each key at least once.
func (w *watcher) probe(conn *harness.Conn, keys []string) error {
	for {
		for _, key := range keys {
			for _, command := range script("SET %s 1; GET %[1]s", key) {
				start := time.Now()
				if _, err := conn.Do(command...); err != nil {
					return err
				}
				w.replies = append(w.replies, span{start, time.Now()})
				time.Sleep(time.Millisecond)
			}
		}
		if w.stop.Load() {
			return nil
		}
	}
}

// followSnapshots looks for the temporary file to which a shard writes one, and
// for new names, as a small one may come and go between two looks.
func (w *watcher) followSnapshots(dataDir string) error {
	var earlier []string
	for first, wasWriting := true, false; !w.stop.Load(); first = false {
		files, err := filepath.Glob(filepath.Join(dataDir, "shards", "*", "snapshots", "*"))
		if err != nil {
			return err
		}
		now, changed := time.Now(), !first && !slices.Equal(files, earlier)
		writing := changed || slices.ContainsFunc(files, func(path string) bool { return filepath.Ext(path) == ".tmp" })
		if writing && !wasWriting {
			w.writing = append(w.writing, span{from: now.Add(-snapshotMargin)})
		}
		if writing {
			w.writing[len(w.writing)-1].to = now.Add(snapshotMargin)
		} else if wasWriting {
			w.snapshots.Add(1)
		}
		earlier, wasWriting = files, writing
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}

// beyondUsual also gives the longest of the usual delays, which shows the machine's noise.
func (b *bench) beyondUsual(during, usual []float64) string {
	const targetMillis = 20
	if len(during) == 0 || len(usual) == 0 {
		b.Fatalf("timed %d replies during it and %d otherwise: use more --keys", len(during), len(usual))
	}
	longest := slices.Max(during)
	return fmt.Sprintf("longest %.1f ms, p99 %.1f; usually p99 %.1f, longest %.1f", longest, p99(during), p99(usual), slices.Max(usual)) +
		verdict(longest-p99(usual) <= targetMillis, fmt.Sprint(targetMillis, " ms beyond the usual"))
}
