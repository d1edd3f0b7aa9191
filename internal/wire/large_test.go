package wire

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestAppendAgreesWithTheBuiltInAroundThePieceSize(t *testing.T) {
	data := make([]byte, 3*largeBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	sizes := []int{0, 1, largeBytes, largeBytes + 1, len(data)}
	for _, end := range sizes {
		for _, cut := range sizes {
			if cut <= end && !bytes.Equal(Append(data[:cut:cut], data[cut:end]), data[:end]) {
				t.Errorf("appending %d bytes to %d went wrong", end-cut, cut)
			}
		}
	}
}
