package rdb

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"
)

// Redis's default limits on a stream's node. A node takes no further entry once
// it has NodeEntries, or if that entry's names and values would bring it to NodeBytes.
const (
	NodeEntries = 100
	NodeBytes   = 4096
)

// StreamValue describes a stream, none of whose pending entries is Released.
// Each entry's names and values alternate.
func StreamValue(entries iter.Seq2[StreamID, [][]byte], length int64, s StreamState) Value {
	v := Value{Type: typeStream3, Since: Redis72}
	if len(s.Groups) == 0 && s.MaxDeleted == (StreamID{}) && s.Added == length {
		v.Type, v.Since = typeStream1, Redis5
	}
	v.AppendBody = func(dst []byte) []byte {
		dst, first := appendNodes(dst, entries)
		dst = appendStreamID(appendLength(dst, uint64(length)), s.Last)
		if v.Type == typeStream3 {
			dst = appendLength(appendStreamID(appendStreamID(dst, first), s.MaxDeleted), uint64(s.Added))
		}
		dst = appendLength(dst, uint64(len(s.Groups)))
		for _, group := range s.Groups {
			dst = appendGroup(dst, group)
		}
		return dst
	}
	return v
}

func appendStreamID(dst []byte, id StreamID) []byte {
	return appendLength(appendLength(dst, id.Ms), id.Seq)
}

func appendRawID(dst []byte, id StreamID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, id.Ms), id.Seq)
}

func appendNodes(dst []byte, entries iter.Seq2[StreamID, [][]byte]) (_ []byte, first StreamID) {
	start, count := len(dst), uint64(0)
	var node nodeWriter
	for id, pairs := range entries {
		size := len(node.body.elements)
		for _, text := range pairs {
			size += len(text)
		}
		if count == 0 {
			first = id
		}
		if count == 0 || node.entries == NodeEntries || size >= NodeBytes {
			dst, count = node.appendTo(dst), count+1
			node.reset(id, pairs)
		}
		node.add(id, pairs)
	}
	return slices.Insert(node.appendTo(dst), start, appendLength(nil, count)...), first
}

type nodeWriter struct {
	base    StreamID
	names   [][]byte
	entries int
	// body starts after the numbers of live and deleted entries.
	body listpack
}

func (n *nodeWriter) reset(base StreamID, pairs [][]byte) {
	*n = nodeWriter{base: base, names: n.names[:0], body: listpack{elements: n.body.elements[:0]}}
	n.body.addInt(int64(len(pairs) / 2))
	for pair := range slices.Chunk(pairs, 2) {
		n.names = append(n.names, bytes.Clone(pair[0]))
		n.body.addText(pair[0])
	}
	n.body.addInt(0)
}

func (n *nodeWriter) add(id StreamID, pairs [][]byte) {
	same := len(pairs) == 2*len(n.names)
	for i := 0; same && i < len(n.names); i++ {
		same = bytes.Equal(n.names[i], pairs[2*i])
	}
	start, flags := n.body.count, int64(0)
	if same {
		flags = entrySameFields
	}
	n.body.addInt(flags)
	n.body.addInt(int64(id.Ms - n.base.Ms))
	n.body.addInt(int64(id.Seq - n.base.Seq))
	if !same {
		n.body.addInt(int64(len(pairs) / 2))
	}
	for i, text := range pairs {
		if !same || i%2 == 1 {
			n.body.addText(text)
		}
	}
	n.body.addInt(int64(n.body.count - start))
	n.entries++
}

func (n *nodeWriter) appendTo(dst []byte) []byte {
	if n.entries == 0 {
		return dst
	}
	var counts listpack
	counts.addInt(int64(n.entries))
	counts.addInt(0)
	size := listpackHeaderSize + len(counts.elements) + len(n.body.elements) + 1
	dst = appendLength(appendRawID(appendLength(dst, rawIDSize), n.base), uint64(size))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(size))
	dst = binary.LittleEndian.AppendUint16(dst, uint16(min(counts.count+n.body.count, math.MaxUint16)))
	return append(append(append(dst, counts.elements...), n.body.elements...), endMark)
}

func appendGroup(dst []byte, g StreamGroup) []byte {
	dst = appendLength(appendStreamID(AppendString(dst, g.Name), g.Last), uint64(g.EntriesRead))
	dst = appendLength(dst, uint64(len(g.Pending)))
	owned := make([][]byte, len(g.Consumers))
	for _, p := range g.Pending {
		dst = appendLength(appendMilliseconds(appendRawID(dst, p.ID), p.DeliveredMs), uint64(p.Deliveries))
		owned[p.Consumer] = appendRawID(owned[p.Consumer], p.ID)
	}
	dst = appendLength(dst, uint64(len(g.Consumers)))
	for i, c := range g.Consumers {
		dst = appendMilliseconds(appendMilliseconds(AppendString(dst, c.Name), c.SeenMs), c.ActiveMs)
		dst = append(appendLength(dst, uint64(len(owned[i])/rawIDSize)), owned[i]...)
	}
	return dst
}
