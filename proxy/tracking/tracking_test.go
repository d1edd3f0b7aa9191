package tracking

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// heard lists invalidated keys, with "*" for all of them.
type heard []string

func (h *heard) Invalidate(keys []string) {
	if *h = append(*h, keys...); keys == nil {
		*h = append(*h, "*")
	}
}

func (*heard) Flush() {}

func (h *heard) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(*h, want) {
		t.Fatalf("heard of %q, want %q", *h, want)
	}
	*h = nil
}

func write(table *Table, client uint64, key string) {
	table.hear(wire.AppendBytes(binary.AppendUvarint(nil, client), key))
}

func TestAKeyThatChangesWhileAScriptRunsIsInvalidated(t *testing.T) {
	table, sink := newTable(func() int64 { return 0 }), new(heard)
	tracker := table.start(1, sink)
	stop := tracker.Record()
	write(table, 2, "raced")
	tracker.Note([]string{"raced", "calm"})
	stop()
	sink.expect(t, "raced")
	write(table, 2, "calm")
	sink.expect(t, "calm")

	stop = tracker.Record()
	table.InvalidateAll()
	tracker.Note([]string{"lost"})
	stop()
	sink.expect(t, "*", "lost")
}

func TestKeysBeyondTheLimitAreInvalidatedNotForgotten(t *testing.T) {
	const keyBytes, extra = 1 << 20, 3
	table, sink := newTable(func() int64 { return 0 }), new(heard)
	tracker := table.start(1, sink)
	// The keys overlap in memory, which the table cannot know.
	var text []byte
	for i := 0; len(text) < 2*keyBytes; i++ {
		text = fmt.Append(text, i)
	}
	all := string(text)
	for i := range MaxKeyBytes/keyBytes + extra {
		tracker.Note([]string{all[i : i+keyBytes]})
	}
	if _, keys, _, _ := table.Counts(); keys != MaxKeyBytes/keyBytes || len(*sink) != extra {
		t.Fatalf("%d keys are tracked and %d were invalidated", keys, len(*sink))
	}
}

func TestAKeyThatNeverChangesDropsItsFormerTrackers(t *testing.T) {
	table := newTable(func() int64 { return 0 })
	table.start(0, new(heard))
	for client := range uint64(100) {
		tracker := table.start(1+client, new(heard))
		tracker.Note([]string{"constant"})
		tracker.stop()
	}
	if kept := len(table.keys["constant"].more); kept > 4 {
		t.Fatalf("the key still has %d trackers", kept)
	}
}
