package hash

import (
	"bytes"

	"github.com/flotilla-cache/flotilla/fsm/dict"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/pack"
	"github.com/flotilla-cache/flotilla/fsm/tree"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// table is a large hash. A field with a deadline is in both deadlines and queue.
type table struct {
	values    *dict.Dict
	deadlines *dict.Dict
	// queue holds each deadline followed by its field, in the order of bytes.
	queue tree.Tree
	// next is the deadline at the head of queue, or 0.
	next int64
	seed uint64
}

func newTable(seed uint64) *table {
	return &table{values: dict.New(seed), deadlines: dict.New(seed), seed: seed}
}

func (t *table) deadline(field []byte) int64 {
	if t.next == 0 {
		return 0
	}
	deadline, _ := t.deadlines.Get(field)
	return readDeadline(deadline)
}

func (t *table) setDeadline(field []byte, deadline int64) {
	old := t.deadline(field)
	if deadline == old {
		return
	}
	if old != 0 {
		rank := t.rankInQueue(old, field)
		t.queue.Delete(rank, rank+1)
	}
	if deadline == 0 {
		t.deadlines.Delete(field)
	} else {
		var buffer [deadlineBytes + maxNarrowBytes]byte
		element := append(appendDeadline(buffer[:0], deadline), field...)
		t.deadlines.Set(field, element[:deadlineBytes])
		t.queue.Insert(t.rankInQueue(deadline, field), element)
	}
	t.noteNext()
}

// rankInQueue returns where field is with this deadline, or would be.
func (t *table) rankInQueue(deadline int64, field []byte) int {
	return t.queue.Search(func(element []byte) bool {
		other := readDeadline(element)
		return other > deadline || (other == deadline && bytes.Compare(element[deadlineBytes:], field) >= 0)
	})
}

func (t *table) noteNext() {
	t.next = 0
	if t.queue.Len() > 0 {
		t.next = readDeadline(t.queue.At(0))
	}
}

func (t *table) purge(now int64) {
	due := t.rankInQueue(now, nil)
	if due == t.values.Len() {
		*t = *newTable(t.seed)
		return
	}
	for element := range t.queue.Range(0, due, false) {
		t.values.Delete(element[deadlineBytes:])
		t.deadlines.Delete(element[deadlineBytes:])
	}
	t.queue.Delete(0, due)
	t.noteNext()
}

func (t *table) Clone() keyspace.Object {
	return &table{t.values.Clone(), t.deadlines.Clone(), t.queue.Clone(), t.next, t.seed}
}

func (t *table) Size() int { return t.values.Size() + t.deadlines.Size() + t.queue.Size() }

// Encode writes each field, its value and its deadline.
func (t *table) Encode(emit func(piece []byte) error) error {
	pieces := pack.Pieces{Emit: emit}
	var buffer [deadlineBytes]byte
	for field, value := range t.values.All() {
		if err := pieces.Add(field, value, appendDeadline(buffer[:0], t.deadline(field))); err != nil {
			return err
		}
	}
	return pieces.Flush()
}

// NewDecoder returns a decoder of large hashes.
func NewDecoder(seed uint64) keyspace.Decoder { return decoder{newTable(seed)} }

type decoder struct{ table *table }

func (d decoder) Add(piece []byte) error {
	r := wire.NewReader(piece)
	for r.Len() > 0 {
		field, value, deadline := r.Bytes(), r.Bytes(), r.Bytes()
		if len(deadline) != 0 && (len(deadline) != deadlineBytes || readDeadline(deadline) <= 0) {
			return wire.ErrMalformed
		}
		if !d.table.values.Set(field, value) {
			return wire.ErrMalformed
		}
		d.table.setDeadline(field, readDeadline(deadline))
	}
	return r.Err()
}

func (d decoder) Finish() (keyspace.Object, error) {
	if d.table.values.Len() == 0 {
		return nil, wire.ErrMalformed
	}
	return d.table, nil
}
