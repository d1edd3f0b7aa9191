package stream

import (
	"bytes"
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/fsm/pack"
	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// node is a run of entries, at least one.
//
// Bytes that a node holds never change, so clones share them freely. Removing
// the first entry slices them, and removing another copies the rest. Only a
// stream's last node has spare capacity to append in, which Clone withholds
// from the copy.
type node struct {
	// base and newest are the first and last IDs ever added.
	base, newest ID
	// names are the field names of the first entry, which later ones leave out
	// if they have the same.
	names pack.Seq
	// Each entry is its milliseconds less base's, its sequence, twice the size
	// of its body plus one if it omits its names, and the body.
	entries []byte
	count   int
	// added and redisSize say how full Redis's node would be, which does not
	// shrink as entries go. Nodes end where Redis's do, so that approximate
	// trimming removes the same entries.
	added, redisSize int
}

// nodeOverhead is what a node costs in a half-full tree.
const nodeOverhead = 2 * 104

func (n *node) size() int { return nodeOverhead + len(n.names) + len(n.entries) }

// Entry is an entry's ID and fields. It stays valid whatever happens to its stream.
type Entry struct {
	ID          ID
	names, body pack.Seq
}

// Len returns the number of names and values.
func (e Entry) Len() int { return e.names.Count() + e.body.Count() }

// Texts yields each name, followed by its value.
func (e Entry) Texts(yield func([]byte) bool) {
	var text []byte
	for nameAt, at := 0, 0; at < len(e.body); {
		if e.names != nil {
			if text, nameAt = e.names.Next(nameAt); !yield(text) {
				return
			}
		}
		if text, at = e.body.Next(at); !yield(text) {
			return
		}
	}
}

// read decodes the entry at r, which reads the node's entries.
func (n *node) read(r *wire.Reader) Entry {
	e := Entry{ID: ID{Ms: n.base.Ms + r.Uvarint(), Seq: r.Uvarint()}}
	header := r.Uvarint()
	if e.body = r.Take(int(header >> 1)); header&1 != 0 {
		e.names = n.names
	}
	return e
}

func (n *node) all(yield func(Entry) bool) {
	for r := wire.NewReader(n.entries); r.Len() > 0; {
		if !yield(n.read(&r)) {
			return
		}
	}
}

func (n *node) backward(yield func(Entry) bool) {
	offsets := make([]int, 0, rdb.NodeEntries)
	for r := wire.NewReader(n.entries); r.Len() > 0; n.read(&r) {
		offsets = append(offsets, len(n.entries)-r.Len())
	}
	for i := len(offsets) - 1; i >= 0; i-- {
		r := wire.NewReader(n.entries[offsets[i]:])
		if !yield(n.read(&r)) {
			return
		}
	}
}

func newNode(base ID, pairs [][]byte) node {
	// A listpack's frame, the two counts of entries and the zero after the names.
	const emptySize = 7 + 3*2
	n := node{base: base, redisSize: emptySize + rdb.IntSize(int64(len(pairs)/2))}
	for i := 0; i < len(pairs); i += 2 {
		n.names = n.names.Append(pairs[i])
		n.redisSize += rdb.TextSize(pairs[i])
	}
	return n
}

func (n *node) hasRoom(pairs [][]byte) bool {
	size := n.redisSize
	for _, text := range pairs {
		size += len(text)
	}
	return n.added < rdb.NodeEntries && size < rdb.NodeBytes
}

func (n *node) hasNames(pairs [][]byte) bool {
	for name := range n.names.All() {
		if len(pairs) == 0 || !bytes.Equal(name, pairs[0]) {
			return false
		}
		pairs = pairs[2:]
	}
	return len(pairs) == 0
}

func (n *node) add(id ID, pairs [][]byte) {
	omitNames, fields := 1, int64(len(pairs)/2)
	n.redisSize += rdb.IntSize(0) + rdb.IntSize(int64(id.Ms-n.base.Ms)) + rdb.IntSize(int64(id.Seq-n.base.Seq))
	if n.hasNames(pairs) {
		n.redisSize += rdb.IntSize(fields + 3)
	} else {
		n.redisSize += rdb.IntSize(fields) + rdb.IntSize(2*fields+4)
		omitNames = 0
	}
	bodySize := 0
	for i := omitNames; i < len(pairs); i += 1 + omitNames {
		bodySize += pack.Size(len(pairs[i]))
		n.redisSize += rdb.TextSize(pairs[i])
	}
	n.entries = binary.AppendUvarint(binary.AppendUvarint(n.entries, id.Ms-n.base.Ms), id.Seq)
	n.entries = wire.AppendCount(n.entries, bodySize<<1|omitNames)
	for i := omitNames; i < len(pairs); i += 1 + omitNames {
		n.entries = wire.AppendBytes(n.entries, pairs[i])
	}
	n.newest, n.count, n.added = id, n.count+1, n.added+1
}

// remove reports whether the node had the entry.
func (n *node) remove(id ID) bool {
	for r := wire.NewReader(n.entries); r.Len() > 0; {
		start := len(n.entries) - r.Len()
		if n.read(&r).ID != id {
			continue
		}
		if rest := n.entries[len(n.entries)-r.Len():]; start == 0 {
			n.entries = rest
		} else {
			n.entries = joined(n.entries[:start], rest)
		}
		n.count--
		return true
	}
	return false
}

// joined returns a and b in new memory with no capacity to spare.
func joined(a, b []byte) []byte { return append(append(make([]byte, 0, len(a)+len(b)), a...), b...) }
