package zset

import (
	"encoding/binary"
	"math"
)

// An entry is a score followed by its member. Most scores are small whole
// numbers, which take a uvarint of their zigzag form times two. Any other takes
// the byte fullScore, which starts no such uvarint, and its eight bytes.
const (
	fullScore      = 1
	fullScoreBytes = 9
)

func appendScore(dst []byte, score float64) []byte {
	if math.Abs(score) < 1<<53 {
		// Comparing bits keeps the sign of a negative zero.
		if n := int64(score); math.Float64bits(float64(n)) == math.Float64bits(score) {
			return binary.AppendUvarint(dst, uint64(n<<1^n>>63)<<1)
		}
	}
	return binary.LittleEndian.AppendUint64(append(dst, fullScore), math.Float64bits(score))
}

// split returns the two parts of a well-formed entry.
func split(entry []byte) (member []byte, score float64) {
	if entry[0] == fullScore {
		return entry[fullScoreBytes:], math.Float64frombits(binary.LittleEndian.Uint64(entry[1:]))
	}
	n, size := binary.Uvarint(entry)
	return entry[size:], float64(int64(n>>2) ^ -int64(n>>1&1))
}

// wellFormed reports whether entry starts with what appendScore writes for a number.
func wellFormed(entry []byte) bool {
	_, size := binary.Uvarint(entry)
	if size <= 0 || (entry[0] == fullScore && len(entry) < fullScoreBytes) {
		return false
	}
	member, score := split(entry)
	var canonical [fullScoreBytes]byte
	return !math.IsNaN(score) && string(appendScore(canonical[:0], score)) == string(entry[:len(entry)-len(member)])
}

// precedes reports whether entry comes before the given member and score.
func precedes(entry, member []byte, score float64) bool {
	entryMember, entryScore := split(entry)
	return entryScore < score || (entryScore == score && string(entryMember) < string(member))
}
