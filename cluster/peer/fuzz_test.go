package peer

import (
	"bufio"
	"bytes"
	"testing"
)

func FuzzFramesReadBackAsWritten(f *testing.F) {
	f.Add(append(header{frameCall, kindEcho, 7}.append(nil, 2), "hi"...))
	f.Add(header{frame: frameReply}.append(nil, MaxPayload))
	f.Fuzz(func(t *testing.T, input []byte) {
		var again []byte
		for reader := bufio.NewReader(bytes.NewReader(input)); ; {
			h, payload, err := readFrame(reader)
			if err != nil {
				break
			}
			again = append(h.append(again, len(payload)), payload...)
		}
		if !bytes.HasPrefix(input, again) {
			t.Errorf("read %q", again)
		}
	})
}

func FuzzHelloReadsBackAsWritten(f *testing.F) {
	var seed bytes.Buffer
	_ = hello{Contact{1, 2, "host:1"}, 3, 4, ServiceRaft}.write(&seed)
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, input []byte) {
		first, err := readHello(bytes.NewReader(input))
		if err != nil {
			return
		}
		var again bytes.Buffer
		_ = first.write(&again)
		if second, err := readHello(&again); err != nil || second != first {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
