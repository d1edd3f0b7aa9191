package wire

import "runtime"

// pieceBytes is the most that is copied at once. Go cannot interrupt a copy, and
// the collector stops every goroutine while it waits for one. So copying a value
// of hundreds of megabytes whole would silence a node for longer than an election
// timeout.
const pieceBytes = 4 << 20

// Append is append for data that a client may have made huge.
func Append(dst, data []byte) []byte {
	if len(dst)+len(data) > pieceBytes {
		return appendInPieces(Grow(dst, len(data)), data)
	}
	return append(dst, data...)
}

// AppendLarge is AppendBytes for such data.
func AppendLarge(dst, data []byte) []byte { return Append(AppendCount(dst, len(data)), data) }

// Grow makes room for n more bytes, and for a little that may follow them.
func Grow(dst []byte, n int) []byte {
	if size := len(dst) + n; size > cap(dst) {
		return appendInPieces(make([]byte, 0, size+len(dst)/4+min(n/8, pieceBytes)), dst)
	}
	return dst
}

func appendInPieces(dst, data []byte) []byte {
	for ; len(data) > pieceBytes; data = data[pieceBytes:] {
		dst = append(dst, data[:pieceBytes]...)
		runtime.Gosched()
	}
	return append(dst, data...)
}
