package rdb

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// StreamID identifies a stream's entry.
type StreamID struct{ Ms, Seq uint64 }

// Compare orders IDs as cmp.Compare does numbers.
func (id StreamID) Compare(other StreamID) int {
	if id.Ms != other.Ms {
		return cmp.Compare(id.Ms, other.Ms)
	}
	return cmp.Compare(id.Seq, other.Seq)
}

// StreamState is all of a stream but its entries.
type StreamState struct {
	Last, MaxDeleted StreamID
	Added            int64
	Groups           []StreamGroup
	// Legacy says that the writer kept no EntriesRead, as before Redis 7.
	Legacy bool
}

// StreamGroup is a consumer group.
type StreamGroup struct {
	Name string
	Last StreamID
	// EntriesRead is -1 if it is not known.
	EntriesRead int64
	// Pending is ordered by ID.
	Pending   []StreamPending
	Consumers []StreamConsumer
}

// StreamPending is an entry that was delivered and not acknowledged.
type StreamPending struct {
	ID                      StreamID
	DeliveredMs, Deliveries int64
	// Consumer is an index into the group's Consumers, or Released.
	Consumer int
}

// Released is the consumer of an entry that Redis 8's XNACK gave back to its group.
const Released = -1

// StreamConsumer is a member of a group.
type StreamConsumer struct {
	Name             string
	SeenMs, ActiveMs int64
}

// A node is a listpack. It opens with the numbers of live and deleted entries,
// a count and list of field names, and a zero. Each entry is its flags, its ID
// less the node's, either values for the node's names or a count of its own
// pairs and those, and how many elements all this took.
const (
	entryDeleted    = 1
	entrySameFields = 2
	rawIDSize       = 16
)

// ReadStream reads a stream, and passes each entry to add in rising order. An
// entry's names and values alternate, and last for that call. Redis 8's records
// of idempotent producers are dropped.
func (d *Decoder) ReadStream(t Type, add func(id StreamID, pairs [][]byte)) StreamState {
	r := streamReader{Decoder: d, valueType: t, add: add}
	for range d.counted {
		r.node()
	}
	d.require(d.length() == uint64(r.count))
	s := StreamState{Last: d.streamID(), Added: r.count, Legacy: t == typeStream1}
	if !s.Legacy {
		d.streamID() // The first entry's.
		s.MaxDeleted, s.Added = d.streamID(), int64(d.length())
	}
	d.require(s.Last.Compare(r.top) >= 0 && s.Added >= r.count)
	names := map[string]bool{}
	for range d.counted {
		group := r.group()
		d.require(!names[group.Name])
		names[group.Name], s.Groups = true, append(s.Groups, group)
	}
	if t >= typeStream4 {
		r.skipProducers()
	}
	return s
}

func (d *Decoder) streamID() StreamID { return StreamID{d.length(), d.length()} }

func parseRawID(raw []byte) StreamID {
	return StreamID{binary.BigEndian.Uint64(raw), binary.BigEndian.Uint64(raw[8:])}
}

type streamReader struct {
	*Decoder
	valueType Type
	add       func(StreamID, [][]byte)
	count     int64
	top       StreamID
	buf       []byte
	pairs     [][]byte
}

func (r *streamReader) text() string {
	r.buf = r.ReadString(r.buf)
	return string(r.buf)
}

func (r *streamReader) node() {
	if r.buf = r.ReadString(r.buf); !r.require(len(r.buf) == rawIDSize) {
		return
	}
	base := parseRawID(r.buf)
	r.buf = r.ReadString(r.buf)
	p := openListpack(r.buf)
	live, deleted := p.integer(), p.integer()
	names, namesSize := p.texts(nil, p.integer()), 0
	for _, name := range names {
		namesSize += len(name)
	}
	p.digits = nil // The names may live there.
	p.require(p.integer() == 0)
	for p.more() && r.allowExpansion(uint64(namesSize)) {
		id, flags := r.entry(p, base, names)
		if flags&entryDeleted != 0 {
			deleted--
		} else if r.require(p.r.Err() == nil && id.Compare(r.top) > 0 && len(r.pairs) > 0) {
			r.add(id, r.pairs)
			r.top, r.count, live = id, r.count+1, live-1
		}
	}
	r.require(p.complete() && live == 0 && deleted == 0)
}

// maxEntryElements bounds the slice that holds one entry's names and values.
const maxEntryElements = 1 << 24

func (p *packed) texts(dst [][]byte, count int64) [][]byte {
	p.require(count >= 0 && count <= min(int64(p.r.Len()), maxEntryElements))
	for ; count > 0 && p.more(); count-- {
		dst = append(dst, p.text())
	}
	return dst
}

// entry reads an entry into r.pairs.
func (r *streamReader) entry(p *packed, base StreamID, names [][]byte) (id StreamID, flags int64) {
	p.digits, r.pairs = p.digits[:0], r.pairs[:0]
	start := p.seen
	flags = p.integer()
	id = StreamID{base.Ms + uint64(p.integer()), base.Seq + uint64(p.integer())}
	if flags&entrySameFields == 0 {
		r.pairs = p.texts(r.pairs, 2*p.integer())
	} else {
		for _, name := range names {
			r.pairs = append(r.pairs, name, p.text())
		}
	}
	taken := int64(p.seen - start)
	p.require(p.integer() == taken)
	return id, flags
}

// unclaimed marks a pending entry that no consumer has listed yet.
const unclaimed = math.MinInt

func (r *streamReader) group() StreamGroup {
	g := StreamGroup{Name: r.text(), Last: r.streamID(), EntriesRead: -1}
	if r.valueType >= typeStream2 {
		g.EntriesRead = int64(r.length())
	}
	for range r.counted {
		pending := StreamPending{parseRawID(r.fixed(rawIDSize)), r.milliseconds(), int64(r.length()), unclaimed}
		r.require(len(g.Pending) == 0 || pending.ID.Compare(g.Pending[len(g.Pending)-1].ID) > 0)
		g.Pending = append(g.Pending, pending)
	}
	names := map[string]bool{}
	for range r.counted {
		c := StreamConsumer{Name: r.text(), SeenMs: r.milliseconds()}
		if c.ActiveMs = c.SeenMs; r.valueType >= typeStream3 {
			c.ActiveMs = r.milliseconds()
		}
		r.require(!names[c.Name])
		r.claim(g.Pending, len(g.Consumers))
		names[c.Name], g.Consumers = true, append(g.Consumers, c)
	}
	if r.valueType >= typeStream5 {
		r.claim(g.Pending, Released)
	}
	r.require(!slices.ContainsFunc(g.Pending, func(p StreamPending) bool { return p.Consumer == unclaimed }))
	return g
}

// claim reads a list of IDs, and gives those pending entries to consumer.
func (r *streamReader) claim(pending []StreamPending, consumer int) {
	for range r.counted {
		at, found := slices.BinarySearchFunc(pending, parseRawID(r.fixed(rawIDSize)),
			func(p StreamPending, id StreamID) int { return p.ID.Compare(id) })
		if r.require(found && pending[at].Consumer == unclaimed) {
			pending[at].Consumer = consumer
		}
	}
}

func (r *streamReader) skipProducers() {
	_, _ = r.length(), r.length() // How long and how many records are kept.
	for range r.counted {
		r.text()
		for range r.counted {
			_, _ = r.text(), r.streamID()
		}
	}
	_, _ = r.length(), r.length() // How many entries were added and were duplicates.
}
