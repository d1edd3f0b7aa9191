package fsm_test

import (
	"bytes"
	"maps"
	"reflect"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

func TestSnapshotsBetweenThePiecesOfAnEntryKeepTheLedger(t *testing.T) {
	table, value := command.NewTable(), bytes.Repeat([]byte("0123456789"), fsm.RecordBytes/3)
	run := fsm.Run{Version: resp.V2, Commands: []fsm.Command{
		fsm.NewCommand(table.Named("set"), [][]byte{[]byte("SET"), []byte("huge"), value}, nil),
		fsm.NewCommand(table.Named("get"), [][]byte{[]byte("GET"), []byte("huge")}, nil),
	}}
	var e fsm.Entry
	e.Begin(fsm.Header{Term: logTerm})
	e.Batch(fsm.BatchID{Session: logSession, Sequence: 3}, nil, run.AppendTo(nil))
	records := [][]byte{recordOfEveryItem(table)}
	for piece := range e.Records {
		records = append(records, piece)
	}

	steady, reloaded := fsm.New(table, hashSeed, slots.Split(1)), fsm.New(table, hashSeed, slots.Split(1))
	defer steady.Close()
	for _, record := range records {
		for _, m := range []*fsm.Machine{steady, reloaded} {
			if _, err := m.Apply(logTerm, record, 0); err != nil {
				t.Fatal(err)
			}
		}
		next, err := fsm.Load(table, hashSeed, bytes.NewReader(streamOf(t, reloaded)), 0)
		if reloaded.Close(); err != nil {
			t.Fatal(err)
		}
		reloaded = next
	}
	defer reloaded.Close()
	want, _ := steady.Session(logSession)
	if got, _ := reloaded.Session(logSession); len(records) < 4 || len(want.Outcome) < len(value) || !reflect.DeepEqual(got, want) {
		t.Errorf("after %d records, an outcome of %d bytes became %d", len(records), len(want.Outcome), len(got.Outcome))
	}
	if parts := maps.Collect(steady.Prepared()); len(parts) == 0 || !reflect.DeepEqual(maps.Collect(reloaded.Prepared()), parts) {
		t.Errorf("the prepared parts %v changed", parts)
	}
	if reloaded.Store().Digest() != steady.Store().Digest() {
		t.Error("the keys differ")
	}
}
