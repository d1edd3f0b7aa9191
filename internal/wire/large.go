package wire

import "runtime"

const (
	// largeBytes is the most that is copied at once, and more goes in pieces. Go cannot
	// interrupt a copy, and the collector holds up other goroutines while it waits for
	// one. So copying a huge value whole would silence a node for longer than an
	// election timeout.
	largeBytes = 4 << 20
	pieceBytes = 256 << 10
)

// Append is append for data that a client may have made huge.
func Append(dst, data []byte) []byte {
	if len(dst)+len(data) > largeBytes {
		return appendInPieces(Grow(dst, len(data)), data)
	}
	return append(dst, data...)
}

// AppendLarge is AppendBytes for such data.
func AppendLarge(dst, data []byte) []byte { return Append(AppendCount(dst, len(data)), data) }

// Join concatenates the pieces of such data. It returns nil if there are none.
func Join(pieces [][]byte) []byte {
	if len(pieces) == 0 {
		return nil
	}
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	whole := make([]byte, 0, size)
	for _, piece := range pieces {
		whole = appendInPieces(whole, piece)
	}
	return whole
}

// Grow makes room for n more bytes, and for a little that may follow them.
func Grow(dst []byte, n int) []byte {
	if size := len(dst) + n; size > cap(dst) {
		return appendInPieces(make([]byte, 0, size+len(dst)/4+min(n/8, largeBytes)), dst)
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
