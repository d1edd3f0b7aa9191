package hll

import "slices"

// The sparse layout is a list of runs of equal registers. Lengths and ranks
// are stored less one:
//
//	00llllll           up to 64 zeros
//	01llllll llllllll  up to 16,384 zeros
//	1rrrrrll           up to 4 registers with a rank of up to 32
const (
	longZerosFlag = 0x40
	rankedFlag    = 0x80
	maxShortZeros = 64
	maxRankedRun  = 4
	maxSparseRank = 32
	// maxSparseSize is Redis's default for hll-sparse-max-bytes.
	maxSparseSize = 3000
)

func appendRun(dst []byte, rank uint8, length int) []byte {
	switch {
	case length == 0:
		return dst
	case rank > 0:
		return append(dst, rankedFlag|(rank-1)<<2|byte(length-1))
	case length <= maxShortZeros:
		return append(dst, byte(length-1))
	default:
		return append(dst, longZerosFlag|byte((length-1)>>8), byte(length-1))
	}
}

// runAt decodes the run at offset. A run that is cut short has no length.
func (s Sketch) runAt(offset int) (rank uint8, length, end int) {
	switch code := s[offset]; {
	case code >= rankedFlag:
		return code>>2&(maxSparseRank-1) + 1, int(code%maxRankedRun) + 1, offset + 1
	case code < longZerosFlag:
		return 0, int(code) + 1, offset + 1
	case offset+1 < len(s):
		return 0, int(code-longZerosFlag)<<8 + int(s[offset+1]) + 1, offset + 2
	default:
		return 0, 0, len(s)
	}
}

func (s Sketch) eachRun(visit func(first, length int, rank uint8)) error {
	first := 0
	for offset := headerSize; offset < len(s); {
		rank, length, end := s.runAt(offset)
		if length == 0 || first+length > registerCount {
			return ErrCorrupt
		}
		visit(first, length, rank)
		first, offset = first+length, end
	}
	if first != registerCount {
		return ErrCorrupt
	}
	return nil
}

// run is a run's registers, and the offsets of its bytes and of its predecessor's.
type run struct {
	rank                 uint8
	first, length        int
	previous, start, end int
}

func (s Sketch) findRun(index int) (run, bool) {
	first, previous := 0, headerSize
	for start := headerSize; start < len(s); {
		rank, length, end := s.runAt(start)
		if index < first+length {
			return run{rank, first, length, previous, start, end}, true
		}
		first, previous, start = first+length, start, end
	}
	return run{}, false
}

// raiseSparse splits the run that holds index around it, or goes over to the
// dense layout when the result does not fit.
func (s Sketch) raiseSparse(index int, rank uint8) (Sketch, error) {
	old, ok := s.findRun(index)
	if !ok {
		return nil, ErrCorrupt
	}
	if old.rank >= rank {
		return s, nil
	}
	var buf [5]byte
	parts := appendRun(buf[:0], old.rank, index-old.first)
	parts = appendRun(parts, rank, 1)
	parts = appendRun(parts, old.rank, old.first+old.length-1-index)
	if growth := len(parts) - (old.end - old.start); rank > maxSparseRank || (growth > 0 && len(s)+growth > maxSparseSize) {
		dense, err := s.toDense()
		if err != nil {
			return nil, err
		}
		return dense.raise(index, rank)
	}
	return slices.Replace(s, old.start, old.end, parts...).joinRuns(old.previous), nil
}

// joinRuns joins neighbours of equal rank among the few runs, from offset on,
// that a split can have touched.
func (s Sketch) joinRuns(offset int) Sketch {
	for steps := 5; steps > 0 && offset+1 < len(s); steps-- {
		rank, length, next := s.runAt(offset)
		if rank > 0 {
			if nextRank, more, _ := s.runAt(next); nextRank == rank && length+more <= maxRankedRun {
				s[offset] += byte(more)
				s = slices.Delete(s, next, next+1)
				continue
			}
		}
		offset = next
	}
	return s
}

func (s Sketch) toDense() (Sketch, error) {
	dense := make(Sketch, denseSize)
	copy(dense, s[:headerSize])
	dense[layoutOffset] = denseLayout
	return dense, s.eachRun(func(first, length int, rank uint8) {
		for i := first; rank > 0 && i < first+length; i++ {
			dense.setDenseRank(i, rank)
		}
	})
}
