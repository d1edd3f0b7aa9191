package acl

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// AppendTo appends the denial's encoding.
func (d *Denial) AppendTo(dst []byte) []byte {
	return wire.AppendBytes(wire.AppendBytes(append(dst, byte(d.Reason)), d.User), d.Object)
}

// ReadDenial reads what AppendTo wrote, of a denial that is logged.
func ReadDenial(in *wire.Reader) Denial {
	return Denial{min(Reason(in.Byte()), DeniedLogin), in.Text(), in.Text()}
}

// EncodeEntries encodes entries for another node. JSON would spoil binary keys.
func EncodeEntries(entries []Entry) []byte {
	dst := wire.AppendCount(nil, len(entries))
	for _, e := range entries {
		dst = wire.AppendBytes(wire.AppendBytes(e.AppendTo(dst), string(e.Context)), e.Client)
		for _, n := range []int64{e.Count, e.ID, e.Created, e.Updated} {
			dst = binary.AppendVarint(dst, n)
		}
	}
	return dst
}

// DecodeEntries reads what EncodeEntries wrote.
func DecodeEntries(encoded []byte) []Entry {
	in := wire.NewReader(encoded)
	return wire.ReadList(&in, func(in *wire.Reader) Entry {
		return Entry{ReadDenial(in), Context(in.Text()), in.Text(), in.Varint(), in.Varint(), in.Varint(), in.Varint()}
	})
}
