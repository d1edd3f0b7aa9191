package rdb

import (
	"encoding/binary"
	"iter"
	"math"
)

// Value is a value that is ready to be written.
type Value struct {
	Type Type
	// Since is the oldest version, from Redis5 on, that has the type.
	Since Version
	// AppendBody appends what follows the type in a payload, and the key in a file.
	AppendBody func(dst []byte) []byte
}

// Payload returns v as DUMP does.
func (v Value) Payload() []byte { return Seal(v.AppendBody([]byte{byte(v.Type)}), v.Since) }

// StringValue describes a string.
func StringValue(text []byte) Value {
	return Value{typeString, Redis5, func(dst []byte) []byte { return AppendString(dst, text) }}
}

// CollectionValue describes a list, a set, a sorted set or a hash. It walks
// items once itself, and again for each AppendBody.
func CollectionValue(kind Kind, items iter.Seq[Item]) Value {
	count, earliest := uint64(0), int64(0)
	for item := range items {
		count++
		if item.Deadline != 0 && (earliest == 0 || item.Deadline < earliest) {
			earliest = item.Deadline
		}
	}
	v := Value{Type: [...]Type{List: typeList, Set: typeSet, SortedSet: typeZSet, Hash: typeHash}[kind], Since: Redis5}
	if earliest != 0 {
		v.Type, v.Since = typeHashTTL, Redis74
	}
	v.AppendBody = func(dst []byte) []byte {
		if earliest != 0 {
			dst = appendMilliseconds(dst, earliest)
		}
		dst = appendLength(dst, count)
		for item := range items {
			if earliest != 0 {
				dst = appendLength(dst, uint64(max(item.Deadline-earliest+1, 0)))
			}
			dst = AppendString(dst, item.Name)
			switch kind {
			case SortedSet:
				dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(item.Score))
			case Hash:
				dst = AppendString(dst, item.Value)
			}
		}
		return dst
	}
	return v
}

// AppendString appends text as Decoder.ReadString reads it.
func AppendString[T ~string | ~[]byte](dst []byte, text T) []byte {
	return append(appendLength(dst, uint64(len(text))), text...)
}

func appendLength(dst []byte, n uint64) []byte {
	switch {
	case n < 1<<6:
		return append(dst, byte(n))
	case n < 1<<14:
		return append(dst, length14Bit|byte(n>>8), byte(n))
	case n < 1<<32:
		return binary.BigEndian.AppendUint32(append(dst, length32Bit), uint32(n))
	default:
		return binary.BigEndian.AppendUint64(append(dst, length64Bit), n)
	}
}

func appendMilliseconds(dst []byte, ms int64) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(ms))
}
