package harness

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// Ports come from below the range that kernels hand to outgoing connections,
// which could otherwise take a node's port while it is down. Each is claimed by
// listening on its twin, portCount higher, until the test ends, so that tests
// in other processes keep off it too.
const (
	firstPort = 12000
	portCount = 10000
)

// Loopback returns the loopback address with the given port.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// FreePorts returns the first of n consecutive loopback ports that are the
// test's until it ends.
func FreePorts(t T, n int) int {
	t.Helper()
	var err error
	for range 100 {
		first := firstPort + rand.IntN(portCount-n)
		if err = claimPorts(t, first, n); err == nil {
			return first
		}
	}
	t.Fatalf("found no %d free ports: %v", n, err)
	return 0
}

func claimPorts(t T, first, n int) error {
	for port := first; port < first+n; port++ {
		twin, err := net.Listen("tcp", Loopback(port+portCount))
		if err != nil {
			return err
		}
		t.Cleanup(func() { _ = twin.Close() })
		if err := errors.Join(probe(syscall.SOCK_STREAM, port), probe(syscall.SOCK_DGRAM, port)); err != nil {
			return err
		}
	}
	return nil
}

// probe binds a port and lets it go. It holds forks back, since the child of a
// parallel test would keep the port until its exec.
func probe(kind, port int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, kind, 0)
	if err != nil {
		return err
	}
	return errors.Join(syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}), syscall.Close(socket))
}
