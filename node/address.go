package node

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// Address is a host and port to listen on. An empty host means every interface.
type Address string

// UnmarshalText reads host:port, or a port alone, which is on loopback.
func (a *Address) UnmarshalText(text []byte) error {
	address := strings.TrimSpace(string(text))
	if isPort(address) {
		address = net.JoinHostPort("127.0.0.1", address)
	}
	if _, port, err := net.SplitHostPort(address); err != nil || !isPort(port) {
		return fmt.Errorf("%q is not a host:port address", text)
	}
	*a = Address(address)
	return nil
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// WithPort adds a port to an address that is only a host.
func WithPort(address, port string) string {
	if host := strings.Trim(address, "[]"); !strings.Contains(host, ":") || net.ParseIP(host) != nil {
		return net.JoinHostPort(host, port)
	}
	return address
}

// exposed reports whether other machines could reach a port on the address.
func (a Address) exposed(flag string) (bool, error) {
	resolved, err := net.ResolveTCPAddr("tcp", string(a))
	if err != nil {
		return false, fmt.Errorf("%s %s: %w", flag, a, err)
	}
	return !resolved.IP.IsLoopback(), nil
}

func (a Address) listen(flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", string(a))
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot listen on %s (%s): %w", a, flag, failed.Err)
	}
	return listener, err
}
