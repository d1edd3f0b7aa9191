package fsm

import (
	"cmp"
	"encoding/binary"
	"encoding/gob"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// Slot hand-over
//
// The cluster's metadata lists a move, and the source's leader carries it out.
//
//  1. Copy. It sends the slots' keys in parcels, which the target logs and keeps
//     hidden. Then it sends what has changed since: a small value anew, and for a
//     large one the command, with its time and seed. Clients notice nothing.
//     The step ends once every voter of the target has the keys.
//  2. Fence. It locks the slots, once their transactions have ended, and sends the rest.
//  3. Release. It logs that it serves the slots no more, and keeps their keys.
//  4. Decide. The metadata ends the move: with the slots at the target or, if
//     the move was called off, still at the source.
//  5. Own. Each shard logs what the metadata now gives it, and drops the rest.
//
// Up to step 3 all is in one leader's memory, and any failure starts a new
// attempt, which outranks the old ones at the target. From there on, any leader
// finds what to do in its log and the metadata. A flush or a swap, at either
// end, spoils an attempt. None can come after step 2, as it must lock shards
// that between them own every slot.

// Attempt names one try at a move. Later ones compare higher.
type Attempt struct {
	Move uint64
	// Term is that of the source's leader, and Number counts up within it.
	Term, Number uint64
}

func (a Attempt) compare(b Attempt) int {
	return cmp.Or(cmp.Compare(a.Move, b.Move), cmp.Compare(a.Term, b.Term), cmp.Compare(a.Number, b.Number))
}

// AppendTo appends the attempt's encoding.
func (a Attempt) AppendTo(dst []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(dst, a.Move), a.Term), a.Number)
}

// ReadAttempt reads what AppendTo wrote.
func ReadAttempt(in *wire.Reader) Attempt { return Attempt{in.Uvarint(), in.Uvarint(), in.Uvarint()} }

// Stage says how far a shard has come with a move. The numbers are part of the
// snapshot format.
type Stage uint8

// The stages.
const (
	// Ended is also the stage of a shard that has never had a move.
	Ended Stage = iota
	Receiving
	// Spoiled is a target that waits for another attempt.
	Spoiled
	Released
)

// Transit is a shard's part in its latest move.
type Transit struct {
	Attempt
	Stage Stage
	Slots []slots.Range
	// Parcels counts those received.
	Parcels uint64
	// Epoch is that of the slot map from which the shard last took its slots.
	Epoch uint64
}

// Parcel is a piece of an attempt.
type Parcel struct {
	Attempt
	// Index counts from 0. Only the first parcel has Slots.
	Index uint64
	Slots []slots.Range
	// Changes to repeat come before the Frames of keys.
	Changes, Frames []byte
}

// AppendTo appends the parcel's encoding.
func (p *Parcel) AppendTo(dst []byte) []byte {
	dst = appendRanges(binary.AppendUvarint(p.Attempt.AppendTo(dst), p.Index), p.Slots)
	return wire.AppendBytes(wire.AppendBytes(dst, p.Changes), p.Frames)
}

// ReadParcel reads what AppendTo wrote.
func ReadParcel(in *wire.Reader) Parcel {
	return Parcel{ReadAttempt(in), in.Uvarint(), readRanges(in), in.Bytes(), in.Bytes()}
}

func appendRanges(dst []byte, ranges []slots.Range) []byte {
	dst = wire.AppendCount(dst, len(ranges))
	for _, r := range ranges {
		dst = wire.AppendCount(wire.AppendCount(dst, int(r.First)), int(r.Last))
	}
	return dst
}

func readRanges(in *wire.Reader) []slots.Range {
	return wire.ReadList(in, func(in *wire.Reader) slots.Range {
		return slots.Range{First: slots.Slot(in.Uvarint() % slots.Count), Last: slots.Slot(in.Uvarint() % slots.Count)}
	})
}

// Receive stores a parcel, if it is the next of its attempt or begins a later one.
func (e *Entry) Receive(p *Parcel) {
	e.add(itemReceive)
	e.buf = p.AppendTo(e.buf)
}

// Release stops serving the slots of a move.
func (e *Entry) Release(move uint64, leaving []slots.Range) {
	e.add(itemRelease)
	e.buf = appendRanges(binary.AppendUvarint(e.buf, move), leaving)
}

// Own ends any move, and gives the shard the slots that a slot map does.
func (e *Entry) Own(epoch uint64, owned []slots.Range) {
	e.add(itemOwn)
	e.buf = appendRanges(binary.AppendUvarint(e.buf, epoch), owned)
}

// Transit returns the shard's part in its latest move.
func (m *Machine) Transit() Transit { return m.ledger.Transit }

// Received reports whether a parcel is stored, and its attempt still stands.
func (m *Machine) Received(p *Parcel) bool {
	t := &m.ledger.Transit
	return t.Stage == Receiving && t.Attempt == p.Attempt && t.Parcels > p.Index
}

// mayBegin reports whether an attempt is the latest, and of the only move that is open.
func (t *Transit) mayBegin(a Attempt) bool {
	if t.Stage == Ended {
		return a.Move > t.Move
	}
	return t.Stage != Released && a.Move == t.Move && a.compare(t.Attempt) > 0
}

func (m *Machine) receive(p Parcel) error {
	t := &m.ledger.Transit
	if set := slots.SetOf(p.Slots...); p.Index == 0 && t.mayBegin(p.Attempt) && *set.Without(m.owned) == *set {
		*t = Transit{Attempt: p.Attempt, Stage: Receiving, Slots: p.Slots, Epoch: t.Epoch}
		m.store.Assign(m.owned, nil)
		m.store.Assign(m.owned, set)
		m.arrival = m.store.Arrive()
	}
	if t.Stage != Receiving || t.Attempt != p.Attempt || t.Parcels != p.Index {
		return nil
	}
	t.Parcels++
	if err := m.repeat(p.Changes); err != nil {
		return err
	}
	return m.arrival.Add(p.Frames)
}

// repeat makes changes that their own shard has already announced.
func (m *Machine) repeat(changes []byte) error {
	gate := m.runner.executor.Gate()
	defer gate.RecordEvents(gate.Recorded())
	gate.RecordEvents(0)
	for in := wire.NewReader(changes); in.Len() > 0; {
		now, effects := in.Varint(), in.Bytes()
		if err := cmp.Or(in.Err(), m.replay(effects, now)); err != nil {
			return err
		}
	}
	return nil
}

func (m *Machine) release(move uint64, leaving []slots.Range) {
	t := &m.ledger.Transit
	*t = Transit{Attempt: Attempt{Move: move}, Stage: Released, Slots: leaving, Epoch: t.Epoch}
	m.assign(m.owned.Without(slots.SetOf(leaving...)))
}

func (m *Machine) own(epoch uint64, owned []slots.Range) {
	t := &m.ledger.Transit
	*t = Transit{Attempt: t.Attempt, Epoch: epoch}
	m.assign(slots.SetOf(owned...))
}

func (m *Machine) assign(owned *slots.Set) {
	m.ledger.Owned, m.owned, m.share, m.allChangedAt = owned.Ranges(), owned, owned.Share(), m.ledger.Entries
	m.store.Assign(owned, m.ledger.Transit.kept())
	m.arrival = nil
	m.spoilDeparture()
}

func (t *Transit) kept() *slots.Set {
	if t.Stage == Ended {
		return nil
	}
	return slots.SetOf(t.Slots...)
}

// resumeTransit follows the loading of a snapshot.
func (m *Machine) resumeTransit(unfinished *gob.Decoder) error {
	m.store.Assign(m.owned, m.ledger.Transit.kept())
	if m.ledger.Transit.Stage == Receiving {
		m.arrival = m.store.Arrive()
	}
	return decodePieces(unfinished, func(frames []byte) error {
		if m.arrival == nil {
			return wire.ErrMalformed
		}
		return m.arrival.Add(frames)
	})
}

// spoilMoves follows a command that changed something and names no key.
func (m *Machine) spoilMoves(c *Command) {
	if !c.Spec.Is(command.Write) {
		return
	}
	if m.spoilDeparture(); m.ledger.Transit.Stage == Receiving {
		m.ledger.Transit.Stage, m.arrival = Spoiled, nil
	}
}

// serves reports whether the shard has what a command without keys works on. share
// is what the sender takes it to own.
func (m *Machine) serves(c *Command, share slots.Share) bool {
	if c.Spec.Spread == command.ByCursor {
		cursor, err := command.ParseCursor(c.Args[1])
		return err != nil || m.owned.Has(keyspace.CursorSlot(cursor))
	}
	return c.Spec.Spread != command.EveryShard || share == m.share
}

// Share identifies the slots that the shard owns.
func (m *Machine) Share() slots.Share { return m.share }
