package raftlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// A segment file is a header and then records, all little-endian:
//
//	header: version(1) "FLOTLOG" sequence(8) mark(8) crc(4)
//	record: mark(8) index(8) term(8) batch(8) length(4) type(1) data crc(4)
//
// The mark is drawn at random each time a file is put to use, so neither the
// records of its former life nor users' data can pass for a record. batch is
// the offset at which the write that carried the record began.
const (
	formatVersion  = 1
	magic          = "FLOTLOG"
	checksumBytes  = 4
	headerBytes    = 1 + len(magic) + 8 + 8 + checksumBytes
	recordOverhead = 4*8 + 4 + 1 + checksumBytes
)

// Records of these types hold no entry.
const (
	// typeBegin opens a segment. Its index is where the previous one's records end.
	typeBegin raft.LogType = 0xfd
	// typeTruncate voids the entries from its index on.
	typeTruncate raft.LogType = 0xfe
	// typeSeal proves that the write before it was completed.
	typeSeal raft.LogType = 0xff
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func appendChecksum(dst []byte, from int) []byte {
	return binary.LittleEndian.AppendUint32(dst, checksum(dst[from:]))
}

func endsInChecksum(data []byte) bool {
	body := len(data) - checksumBytes
	return checksum(data[:body]) == binary.LittleEndian.Uint32(data[body:])
}

func encodeHeader(sequence, mark uint64) []byte {
	header := append([]byte{formatVersion}, magic...)
	return appendChecksum(wire.AppendUint64(wire.AppendUint64(header, sequence), mark), 0)
}

// NewerFormat reports whether a header, of a version byte, a magic, fields and a
// checksum, is from a later build. It is merely damaged if it would be whole with
// the known version.
func NewerFormat(header []byte, known byte, magic string) (version byte, newer bool) {
	if len(header) < 1+len(magic)+checksumBytes || header[0] <= known || !bytes.HasPrefix(header[1:], []byte(magic)) {
		return 0, false
	}
	return header[0], !endsInChecksum(append([]byte{known}, header[1:]...))
}

func decodeHeader(path string, data []byte, sequence uint64) (mark uint64, err error) {
	r := wire.NewReader(data)
	if version, newer := NewerFormat(data[:min(len(data), headerBytes)], formatVersion, magic); newer {
		return 0, fmt.Errorf("%s has log format %d, and this build reads format %d", path, version, formatVersion)
	}
	if string(r.Take(1+len(magic))) != string(rune(formatVersion))+magic || len(data) < headerBytes || !endsInChecksum(data[:headerBytes]) || r.Uint64() != sequence {
		return 0, &DamageError{Path: path}
	}
	return r.Uint64(), nil
}

func recordBytes(entry *raft.Log) int64 { return int64(recordOverhead + len(entry.Data)) }

func batchBytes(entries []raft.Log) (total int64) {
	for i := range entries {
		total += recordBytes(&entries[i])
	}
	return total
}

func appendRecord(dst []byte, mark uint64, batch int64, entry *raft.Log) []byte {
	start := len(dst)
	for _, field := range [...]uint64{mark, entry.Index, entry.Term, uint64(batch)} {
		dst = wire.AppendUint64(dst, field)
	}
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(entry.Data)))
	dst = append(append(dst, byte(entry.Type)), entry.Data...)
	return appendChecksum(dst, start)
}

// decodeRecord reads the record at the start of data, which the entry aliases.
func decodeRecord(data []byte, mark uint64) (entry raft.Log, batch int64, ok bool) {
	r := wire.NewReader(data)
	if len(data) < recordOverhead || r.Uint64() != mark {
		return entry, 0, false
	}
	entry.Index, entry.Term, batch = r.Uint64(), r.Uint64(), int64(r.Uint64())
	length := binary.LittleEndian.Uint32(r.Take(4))
	entry.Type, entry.Data = raft.LogType(r.Byte()), r.Take(int(length))
	r.Take(checksumBytes)
	return entry, batch, r.Err() == nil && endsInChecksum(data[:recordBytes(&entry)])
}

// DamageError reports stored bytes that are not what was written and synced.
type DamageError struct {
	Path   string
	Offset int64
}

func (e *DamageError) Error() string {
	if e.Offset == 0 {
		return e.Path + " is damaged"
	}
	return fmt.Sprintf("%s is damaged at offset %d", e.Path, e.Offset)
}
