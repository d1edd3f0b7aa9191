package fsm_test

import (
	"bytes"
	"sync"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

// recordOfEveryItem leaves a session, a prepared transaction and a decision behind.
func recordOfEveryItem(table *command.Table) (record []byte) {
	push := fsm.NewCommand(table.Named("rpush"), bytes.Fields([]byte("RPUSH list a b")), nil)
	run := fsm.Run{Version: resp.V2, Commands: []fsm.Command{push}}
	effects := fsm.Effects(nil).Command(1, 0, 1, &push).Expire(0, []byte("gone"))
	var e fsm.Entry
	e.Begin(fsm.Header{Term: logTerm, Now: 1_800_000_000_000})
	e.OpenSession(logSession)
	e.Batch(fsm.BatchID{Session: logSession, Sequence: 1}, []int{1}, run.AppendTo(nil))
	e.Evaluated(fsm.BatchID{Session: logSession, Sequence: 2}, effects, []byte("outcome"))
	e.Expire(0, []byte("gone"))
	e.Restrict(fsm.Verdict{})
	for number := range uint64(2) {
		e.Prepare(fsm.TxnID{Number: number}, fsm.Prepared{Decider: 2, Keys: []string{"list"}, Effects: effects})
		e.Commit(fsm.TxnID{Node: 1, Number: number}, []slots.Shard{2}, 1, effects)
	}
	e.Finish(fsm.TxnID{}, true)
	e.Forget(fsm.TxnID{Node: 1})
	e.CloseSession(logSession + 1)
	for whole := range e.Records {
		record = bytes.Clone(whole)
	}
	return record
}

func streamOf(t testing.TB, m *fsm.Machine) []byte {
	snapshot, err := m.Snapshot(new(sync.Mutex))
	if err != nil {
		t.Fatal(err)
	}
	defer snapshot.Close()
	var stream bytes.Buffer
	if err := snapshot.Stream(&stream); err != nil {
		t.Fatal(err)
	}
	return stream.Bytes()
}

func mustSurviveASnapshot(t *testing.T, table *command.Table, m *fsm.Machine) {
	restored, err := fsm.Load(table, hashSeed, bytes.NewReader(streamOf(t, m)), 0)
	if err != nil {
		t.Fatal(err)
	}
	defer restored.Close()
	if restored.Store().Digest() != m.Store().Digest() {
		t.Fatal("the state does not survive a snapshot")
	}
}

func FuzzApply(f *testing.F) {
	table := command.NewTable()
	f.Add(recordOfEveryItem(table))
	f.Fuzz(func(t *testing.T, record []byte) {
		m := fsm.New(table, hashSeed, slots.Split(1))
		defer m.Close()
		if _, err := m.Apply(logTerm, record, 0); err == nil {
			mustSurviveASnapshot(t, table, m)
		}
	})
}

func FuzzLoad(f *testing.F) {
	table := command.NewTable()
	seed := fsm.New(table, hashSeed, slots.Split(1))
	defer seed.Close()
	if _, err := seed.Apply(logTerm, recordOfEveryItem(table), 0); err != nil {
		f.Fatal(err)
	}
	f.Add(streamOf(f, seed))
	f.Fuzz(func(t *testing.T, stream []byte) {
		if m, err := fsm.Load(table, hashSeed, bytes.NewReader(stream), 0); err == nil {
			defer m.Close()
			mustSurviveASnapshot(t, table, m)
		}
	})
}
