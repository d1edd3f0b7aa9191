// Package rdb reads and writes values in Redis's serialization format, and the
// payloads of DUMP and the files around them.
//
// It reads every encoding of the standard types that Redis, up to 8.8, and
// Valkey, up to 9, write. No input makes it panic or allocate by a length that
// the input does not back. It writes each value in the oldest encoding that
// holds it, so that as many servers as possible can load it.
package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc64"
	"sync"
)

// Version is a version of the format.
type Version uint16

// The versions that decide how a value is read or written.
const (
	Redis5  Version = 9
	Redis70 Version = 10
	Redis72 Version = 11
	Redis74 Version = 12
	Redis88 Version = 14
	Valkey9 Version = 80
)

// Type is the byte that names a value's kind and encoding.
type Type byte

const (
	typeString         Type = 0
	typeList           Type = 1
	typeSet            Type = 2
	typeZSetText       Type = 3
	typeHash           Type = 4
	typeZSet           Type = 5
	typeHashZipmap     Type = 9
	typeListZiplist    Type = 10
	typeSetIntset      Type = 11
	typeZSetZiplist    Type = 12
	typeHashZiplist    Type = 13
	typeQuicklist      Type = 14
	typeStream1        Type = 15
	typeHashListpack   Type = 16
	typeZSetListpack   Type = 17
	typeQuicklist2     Type = 18
	typeStream2        Type = 19
	typeSetListpack    Type = 20
	typeStream3        Type = 21
	typeValkeyHashTTL  Type = 22
	typeHashTTL        Type = 24
	typeHashListpackEx Type = 25
	typeStream4        Type = 26
	typeStream5        Type = 27
)

// Kind is a data type, whatever its encoding.
type Kind uint8

// The kinds of value. Unsupported covers module types and Redis 8's arrays.
const (
	Unsupported Kind = iota
	String
	List
	Set
	SortedSet
	Hash
	Stream
)

// Kind returns the kind of value that t stands for in a version of the format.
func (t Type) Kind(version Version) Kind {
	// Redis and Valkey each number their own types from 22.
	if t > typeStream3 && (t == typeValkeyHashTTL) != (version == Valkey9) {
		return Unsupported
	}
	switch t {
	case typeString:
		return String
	case typeList, typeListZiplist, typeQuicklist, typeQuicklist2:
		return List
	case typeSet, typeSetIntset, typeSetListpack:
		return Set
	case typeZSetText, typeZSet, typeZSetZiplist, typeZSetListpack:
		return SortedSet
	case typeHash, typeHashZipmap, typeHashZiplist, typeHashListpack, typeValkeyHashTTL, typeHashTTL, typeHashListpackEx:
		return Hash
	case typeStream1, typeStream2, typeStream3, typeStream4, typeStream5:
		return Stream
	default:
		return Unsupported
	}
}

// Item is an element of a list or a set, a member of a sorted set, or a field of a hash.
type Item struct {
	Name []byte
	// Score belongs to a sorted set's member, and is never NaN.
	Score float64
	// Value belongs to a hash's field.
	Value []byte
	// Deadline is when a hash's field expires, in Unix milliseconds, or zero.
	Deadline int64
}

// The errors of decoding.
var (
	ErrFooter    = errors.New("the payload's version or checksum is wrong")
	ErrMalformed = errors.New("malformed RDB value")
	ErrTooLarge  = errors.New("the value expands to more than 4 GiB")
)

const checksumSize = 8

// Seal turns body into a payload by appending the version and a checksum.
func Seal(body []byte, version Version) []byte {
	body = binary.LittleEndian.AppendUint16(body, uint16(version))
	return binary.LittleEndian.AppendUint64(body, checksum(body))
}

// Open checks a payload's footer and returns a Decoder of its body.
func Open(payload []byte) (*Decoder, Version, error) {
	bodySize := len(payload) - 2 - checksumSize
	if bodySize < 0 {
		return nil, 0, ErrFooter
	}
	version := Version(binary.LittleEndian.Uint16(payload[bodySize:]))
	sum := binary.LittleEndian.Uint64(payload[bodySize+2:])
	if (version > Redis88 && version != Valkey9) || sum != checksum(payload[:bodySize+2]) {
		return nil, 0, ErrFooter
	}
	return NewDecoder(bytes.NewReader(payload[:bodySize])), version, nil
}

var jonesTable = sync.OnceValue(func() *crc64.Table { return crc64.MakeTable(0x95ac9329ac4bc9b5) })

func checksum(data []byte) uint64 { return extendChecksum(0, data) }

// extendChecksum is CRC-64/Jones, undoing the inversions that package crc64 adds.
func extendChecksum(sum uint64, data []byte) uint64 { return ^crc64.Update(^sum, jonesTable(), data) }
