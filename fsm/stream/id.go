package stream

import (
	"math"
	"strconv"

	"github.com/flotilla-cache/flotilla/internal/rdb"
)

// ID identifies an entry. The zero ID is below that of every entry.
type ID rdb.StreamID

// MaxID returns the highest ID.
func MaxID() ID { return ID{Ms: math.MaxUint64, Seq: math.MaxUint64} }

// Less reports whether id comes before other.
func (id ID) Less(other ID) bool {
	return id.Ms < other.Ms || (id.Ms == other.Ms && id.Seq < other.Seq)
}

// IsZero reports whether id is 0-0.
func (id ID) IsZero() bool { return id == ID{} }

// Next returns the ID after id, if there is one.
func (id ID) Next() (ID, bool) {
	if id.Seq++; id.Seq == 0 {
		id.Ms++
	}
	return id, !id.IsZero()
}

// Previous returns the ID before id, if there is one.
func (id ID) Previous() (ID, bool) {
	if id.Seq--; id.Seq == math.MaxUint64 {
		id.Ms--
	}
	return id, id != MaxID()
}

// Append appends id in the form 1700000000000-0.
func (id ID) Append(dst []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, id.Ms, 10), '-'), id.Seq, 10)
}
