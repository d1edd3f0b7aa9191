package wire

import (
	"encoding/binary"
	"math"
	"testing"
)

func TestEveryCutOfARecordIsMalformed(t *testing.T) {
	record := AppendBytes(AppendBool(AppendUint64(nil, 7), true), "text")
	record = binary.AppendVarint(binary.AppendUvarint(record, math.MaxUint64), math.MinInt64)
	for size := range len(record) + 1 {
		r := NewReader(record[:size])
		same := r.Uint64() == 7 && r.Bool() && r.Text() == "text" &&
			r.Uvarint() == math.MaxUint64 && r.Varint() == math.MinInt64
		if whole := size == len(record); same != whole || (r.Finish() == nil) != whole {
			t.Errorf("%d of %d bytes: same = %v, error = %v", size, len(record), same, r.Finish())
		}
	}
}

func TestCountIsBoundedByTheInput(t *testing.T) {
	r := NewReader(binary.AppendUvarint(nil, 1<<40))
	if n := r.Count(); n != 0 || r.Err() == nil {
		t.Errorf("Count() = %d, %v", n, r.Err())
	}
}
