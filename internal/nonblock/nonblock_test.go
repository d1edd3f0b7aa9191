package nonblock

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func connect(t *testing.T) (near, far *net.TCPConn) {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	near, far = must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))), must(listener.AcceptTCP())
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

func TestWhatIsWrittenAndWhatIsLeftMakeTheWhole(t *testing.T) {
	near, far := connect(t)
	data := make([]byte, 64<<20)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	unsent := must(NewWriter(near)).Write(data)
	if len(unsent) == 0 || len(unsent) == len(data) {
		t.Fatalf("%d of %d bytes are left, though nobody reads", len(unsent), len(data))
	}
	go func() {
		defer near.Close()
		must(near.Write(unsent))
	}()
	if got := must(io.ReadAll(must(NewReader(far)))); !bytes.Equal(got, data) {
		t.Errorf("%d bytes arrived, which differ", len(got))
	}
}

func TestAReadEndsAtItsDeadline(t *testing.T) {
	near, _ := connect(t)
	_ = near.SetReadDeadline(time.Now().Add(time.Millisecond))
	if n, err := must(NewReader(near)).Read(make([]byte, 1)); n != 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("read %d bytes: %v", n, err)
	}
}
