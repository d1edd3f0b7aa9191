package peer

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// MaxPayload is the largest payload of a message, a call or a reply.
const MaxPayload = 1<<30 + 64<<20

type frameType uint8

const (
	frameHeartbeat frameType = iota
	frameReady               // the sender's services have sent their state
	frameMessage
	frameCall
	frameReply
	frameUnhandled // in place of a reply: the kind has no handler
	frameDropped   // in place of a reply that could not be queued
)

// header precedes each payload, behind the payload's length in four bytes.
type header struct {
	frame frameType
	kind  Kind
	call  uint64
}

const headerSize = 4 + 1 + 1 + 8

func (h header) append(dst []byte, payloadSize int) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(payloadSize))
	return binary.LittleEndian.AppendUint64(append(dst, byte(h.frame), byte(h.kind)), h.call)
}

// readFrame returns the next frame, with a payload that the caller owns.
func readFrame(r *bufio.Reader) (header, []byte, error) {
	b, err := r.Peek(headerSize)
	if err != nil {
		return header{}, nil, err
	}
	size := int(binary.LittleEndian.Uint32(b))
	h := header{frameType(b[4]), Kind(b[5]), binary.LittleEndian.Uint64(b[6:])}
	if size > MaxPayload {
		return h, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, MaxPayload)
	}
	_, _ = r.Discard(headerSize)
	payload, err := readPayload(r, size)
	return h, payload, err
}

// readPayload believes a large size only once an eighth of it has arrived.
func readPayload(r io.Reader, size int) (start []byte, err error) {
	const trusted = 2 << 20
	if size > trusted {
		if start, err = readPayload(r, size/8); err != nil {
			return nil, err
		}
	}
	payload := wire.Append(make([]byte, 0, size), start)[:size]
	_, err = io.ReadFull(r, payload[len(start):])
	return payload, err
}
