package keyspace

import (
	"encoding/binary"
	"fmt"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

const exportVersion = 1

// appendEntry appends all of e but an Object's content.
func appendEntry(dst []byte, e *Entry) []byte {
	dst = wire.AppendBool(append(dst, byte(e.Type)), e.Object != nil)
	return wire.AppendBytes(binary.AppendVarint(dst, e.Deadline), e.Packed)
}

func readEntryHead(r *wire.Reader) (e Entry, isObject bool) {
	t, isObject := Type(r.Byte()), r.Bool()
	return Entry{Deadline: r.Varint(), Value: Value{Type: t, Packed: r.Bytes()}}, isObject
}

// readEntry reads what appendEntry wrote. For an Object, it starts a Decoder.
func (c Config) readEntry(r *wire.Reader) (Entry, Decoder) {
	e, isObject := readEntryHead(r)
	switch t := e.Type; {
	case t >= typeCount || (isObject && c.Codecs[t].NewDecoder == nil):
		r.Fail()
	case isObject:
		return Entry{Value{Type: t}, e.Deadline}, c.Codecs[t].NewDecoder(c.Seed)
	}
	return e, nil
}

// Export appends an entry, which may be that of a missing key, in a form that
// any shard of the cluster can Import.
func Export(dst []byte, e Entry) []byte {
	dst = appendEntry(append(dst, exportVersion), &e)
	if e.Object != nil {
		_ = e.Object.Encode(func(piece []byte) error { // Only emit can fail.
			dst = wire.AppendLarge(dst, piece)
			return nil
		})
	}
	return dst
}

// Import reads what Export wrote. Packed bytes alias data.
func (c Config) Import(data []byte) (Entry, error) {
	r := wire.NewReader(data)
	if version := r.Byte(); version != exportVersion {
		return Entry{}, fmt.Errorf("exported value has the unknown version %d", version)
	}
	e, decoder := c.readEntry(&r)
	for decoder != nil && r.Len() > 0 {
		if piece := r.Bytes(); r.Err() == nil {
			if err := decoder.Add(piece); err != nil {
				return Entry{}, err
			}
		}
	}
	err := r.Finish()
	if err == nil && decoder != nil {
		e.Object, err = decoder.Finish()
	}
	return e, err
}

func appendItem(dst []byte, db int, key []byte, e *Entry) []byte {
	return appendEntry(wire.AppendBytes(append(dst, byte(db)), key), e)
}
