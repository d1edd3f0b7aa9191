package gossip

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

const resolveTimeout = 2 * time.Second

// SplitSeed checks that seed is a host and a port, and returns them.
func SplitSeed(seed string) (host string, port uint16, err error) {
	host, digits, _ := net.SplitHostPort(seed)
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || host == "" || number == 0 {
		return "", 0, fmt.Errorf("%q is not a host:port address", seed)
	}
	return host, uint16(number), nil
}

// Resolve returns all the addresses of a host:port, sorted, with IPv4 first.
func Resolve(ctx context.Context, seed string) ([]netip.AddrPort, error) {
	host, port, err := SplitSeed(seed)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	addresses := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addresses[i] = netip.AddrPortFrom(ip.Unmap(), port)
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses), nil
}
