package keyspace

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Visitor takes a snapshot's keys, those of slots that are not owned included. It
// must keep neither key nor entry.
type Visitor func(db int, key []byte, e Entry) error

// Visit is Stream for a caller that wants the keys themselves. Packed values and
// Objects go to visitors of their own, which may run at the same time. The first
// may hold back the store's writers for as long as it runs, and the second never does.
func (s *Snapshot) Visit(packed, objects Visitor) error {
	return s.stream(&frameVisitor{visit: packed}, func(saved savedObject) error {
		db, key, e := readItemFrame(saved.frame[frameHeadSize:])
		e.Object = saved.object
		return objects(db, key, e)
	})
}

// frameVisitor takes a stream apart, each write of which holds whole frames.
type frameVisitor struct {
	visit   Visitor
	started bool
}

func (v *frameVisitor) Write(data []byte) (int, error) {
	frames := data
	if !v.started {
		v.started, frames = true, frames[1+8:] // The version and the clock.
	}
	for len(frames) > 0 {
		end := frameHeadSize + int(binary.LittleEndian.Uint32(frames[1:]))
		if frames[0] == packedFrame {
			if err := v.visit(readItemFrame(frames[frameHeadSize:end])); err != nil {
				return 0, err
			}
		}
		frames = frames[end:]
	}
	return len(data), nil
}

func readItemFrame(body []byte) (db int, key []byte, e Entry) {
	r := wire.NewReader(body)
	db, key = int(r.Byte()), r.Bytes()
	e, _ = readEntryHead(&r)
	return db, key, e
}
