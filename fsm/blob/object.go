package blob

import (
	"bytes"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// The longest string has 128 shelves, so a clone copies 4 KiB at most, and the
// first write after it one shelf and one chunk.
const (
	chunkBytes  = 16 << 10
	shelfChunks = 256
	shelfBytes  = shelfChunks * chunkBytes

	// What an object, and each shelf and chunk in it, costs beside the bytes.
	objectOverhead = 64
	slotOverhead   = 32
)

// zeros stands in for what was never written. Nothing changes it.
var zeros [chunkBytes]byte

// owner marks the parts that one object may change in place. It has a size so
// that each has its own address.
type owner struct{ _ byte }

// object is the long form, and its own decoder. Shelves, chunks and a chunk's
// data may each end early: what they leave out is zeros.
type object struct {
	shelves []shelf
	length  int
	size    int
	owner   *owner
}

type shelf struct {
	chunks []chunk
	owner  *owner
}

type chunk struct {
	data  []byte
	owner *owner
}

func newObject() *object { return &object{size: objectOverhead, owner: new(owner)} }

func objectOf(text []byte) *object {
	o := newObject()
	o.length = len(text)
	o.write(text, 0)
	return o
}

func (o *object) span(offset int) []byte {
	var data []byte
	if s, c := offset/shelfBytes, offset/chunkBytes%shelfChunks; s < len(o.shelves) && c < len(o.shelves[s].chunks) {
		data = o.shelves[s].chunks[c].data
	}
	within := offset % chunkBytes
	if within >= len(data) {
		data = zeros[:]
	}
	return data[within:min(len(data), within+o.length-offset)]
}

func (o *object) write(data []byte, offset int) {
	for len(data) > 0 {
		within := offset % chunkBytes
		n := min(len(data), chunkBytes-within)
		copy(o.ownBytes(o.chunkAt(offset), within+n)[within:], data[:n])
		data, offset = data[n:], offset+n
	}
}

// chunkAt returns the chunk that covers offset, on a shelf that o may change.
func (o *object) chunkAt(offset int) *chunk {
	s := reach(&o.shelves, offset/shelfBytes, &o.size)
	if s.owner != o.owner {
		s.chunks, s.owner = slices.Clone(s.chunks), o.owner
	}
	return reach(&s.chunks, offset/chunkBytes%shelfChunks, &o.size)
}

// reach lengthens a list as far as item i, and adds the cost to size.
func reach[T any](list *[]T, i int, size *int) *T {
	if missing := i + 1 - len(*list); missing > 0 {
		*list = append(*list, make([]T, missing)...)
		*size += missing * slotOverhead
	}
	return &(*list)[i]
}

// ownBytes returns c's data, at least n bytes of it, for o to change.
func (o *object) ownBytes(c *chunk, n int) []byte {
	n = max(n, len(c.data))
	if c.owner != o.owner || n > cap(c.data) {
		room := cap(c.data)
		if n > room {
			room = min(max(n, 2*room), chunkBytes)
		}
		o.size += room - cap(c.data)
		c.data, c.owner = append(make([]byte, 0, room), c.data...), o.owner
	}
	c.data = c.data[:n]
	return c.data
}

func (o *object) Clone() keyspace.Object {
	o.owner = new(owner)
	return &object{slices.Clone(o.shelves), o.length, o.size, new(owner)}
}

func (o *object) Size() int { return o.size }

func (o *object) Encode(emit func(piece []byte) error) error {
	for _, piece := range (Blob{large: o}).Pieces(0, o.length) {
		if err := emit(piece); err != nil {
			return err
		}
	}
	return nil
}

func (o *object) Add(piece []byte) error {
	offset := o.length
	if o.length += len(piece); o.length > MaxLen {
		return wire.ErrMalformed
	}
	if !bytes.HasPrefix(zeros[:], piece) {
		o.write(piece, offset)
	}
	return nil
}

func (o *object) Finish() (keyspace.Object, error) {
	if o.length <= maxPacked {
		return nil, wire.ErrMalformed
	}
	return o, nil
}
