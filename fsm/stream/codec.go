package stream

import (
	"bytes"
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/pack"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// An encoded stream is a list of records, and a piece holds whole ones: the
// header, the nodes, and each group followed by its consumers, each followed by
// its pending entries. Nodes are kept as they are, since their bounds decide
// what approximate trimming removes.
const (
	headerRecord = iota + 1
	nodeRecord
	groupRecord
	consumerRecord
	pendingRecord

	pieceSize = 64 << 10
)

// Codec returns what the keyspace must know about streams.
func Codec() keyspace.Codec {
	return keyspace.Codec{
		NewDecoder: func(uint64) keyspace.Decoder { return new(decoder) },
		Encoding:   func(keyspace.Value) string { return "stream" },
	}
}

type encoder struct {
	piece []byte
	emit  func([]byte) error
	err   error
}

// record starts a record with an ID and numbers, which bytes may follow. It
// reports whether to go on.
func (e *encoder) record(kind byte, id ID, numbers ...int64) bool {
	if len(e.piece) >= pieceSize && e.err == nil {
		e.piece, e.err = e.piece[:0], e.emit(e.piece)
	}
	e.piece = appendID(append(e.piece, kind), id)
	for _, n := range numbers {
		e.piece = binary.AppendVarint(e.piece, n)
	}
	return e.err == nil
}

func appendID(dst []byte, id ID) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, id.Ms), id.Seq)
}

func readID(r *wire.Reader) ID { return ID{Ms: r.Uvarint(), Seq: r.Uvarint()} }

// Encode implements keyspace.Object.
func (s *Stream) Encode(emit func(piece []byte) error) error {
	e := encoder{emit: emit}
	e.record(headerRecord, s.Last, s.Added)
	e.piece = appendID(e.piece, s.MaxDeleted)
	for n := range s.nodes.Scan {
		if !e.record(nodeRecord, n.base, int64(n.added), int64(n.redisSize)) {
			return e.err
		}
		e.piece = wire.AppendBytes(wire.AppendBytes(appendID(e.piece, n.newest), n.names), n.entries)
	}
	for g := range s.Groups {
		if !e.group(g) {
			return e.err
		}
	}
	return emit(e.piece)
}

func (e *encoder) group(g *Group) bool {
	e.record(groupRecord, g.Last, g.EntriesRead)
	e.piece = wire.AppendBytes(e.piece, g.Name)
	for c := range g.Consumers {
		if !e.record(consumerRecord, ID{}, c.SeenMs, c.ActiveMs) {
			return false
		}
		e.piece = wire.AppendBytes(e.piece, c.Name)
		for p := range g.PendingFor(c.Name, ID{}, MaxID()) {
			if !e.record(pendingRecord, p.ID, p.DeliveredMs, p.Deliveries) {
				return false
			}
		}
	}
	return e.err == nil
}

type decoder struct {
	stream   *Stream
	group    Editor
	consumer *Consumer
	// top is the last entry's ID.
	top ID
}

func (d *decoder) Add(piece []byte) error {
	r := wire.NewReader(piece)
	for r.Len() > 0 {
		if !d.record(&r) {
			r.Fail()
		}
	}
	return r.Err()
}

func (d *decoder) record(r *wire.Reader) bool {
	switch kind, id := r.Byte(), readID(r); {
	case kind == headerRecord && d.stream == nil:
		d.stream = New()
		d.stream.Last, d.stream.Added, d.stream.MaxDeleted = id, r.Varint(), readID(r)
	case kind == nodeRecord && d.stream != nil:
		return d.node(node{
			base: id, added: int(r.Varint()), redisSize: int(r.Varint()), newest: readID(r),
			names: bytes.Clone(r.Bytes()), entries: joined(r.Bytes(), nil),
		})
	case kind == groupRecord && d.stream != nil:
		entriesRead, name := r.Varint(), r.Bytes()
		if d.stream.Group(name) != nil {
			return false
		}
		d.group, d.consumer = d.stream.AddGroup(string(name), id, entriesRead), nil
	case kind == consumerRecord && d.group.Group != nil:
		seenMs, activeMs := r.Varint(), r.Varint()
		c, added := d.group.See(r.Bytes(), seenMs)
		d.group.MarkActive(c.Name, activeMs)
		d.consumer = &c
		return added
	case kind == pendingRecord && d.consumer != nil:
		d.group.SetPending(Pending{id, d.consumer.Name, r.Varint(), r.Varint()})
	default:
		return false
	}
	return true
}

// node checks n, which lacks its count, and adds it.
func (d *decoder) node(n node) bool {
	names, ok := pack.Check(n.names)
	if !ok || !d.top.Less(n.base) {
		return false
	}
	for r := wire.NewReader(n.entries); r.Len() > 0; n.count++ {
		e := n.read(&r)
		texts, ok := pack.Check(e.body)
		paired := texts == names || (e.names == nil && texts%2 == 0)
		if !ok || !paired || texts == 0 || !d.top.Less(e.ID) || e.ID.Less(n.base) || n.newest.Less(e.ID) {
			return false
		}
		d.top = e.ID
	}
	s := d.stream
	s.nodes.Load(n)
	s.length, s.size = s.length+int64(n.count), s.size+n.size()
	return n.count > 0 && !s.Last.Less(d.top)
}

func (d *decoder) Finish() (keyspace.Object, error) {
	if d.stream == nil {
		return nil, wire.ErrMalformed
	}
	return d.stream, nil
}
