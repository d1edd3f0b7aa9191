package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"strings"
	"syscall"

	"golang.org/x/net/netutil"

	"github.com/flotilla-cache/flotilla/cluster/endpoints"
	"github.com/flotilla-cache/flotilla/internal/heap"
	"github.com/flotilla-cache/flotilla/internal/size"
	"github.com/flotilla-cache/flotilla/proxy"
)

const (
	maxHTTPConnections = 512
	// ownDescriptors are kept from clients, for logs, peers and the HTTP port:
	// a replica that cannot open a file stops.
	ownDescriptors = 2048
	// clientMemoryShare gives the default of --max-client-memory.
	clientMemoryShare = 4
	minClientBytes    = 4 << 20
)

// Discovery holds the flags for clients that are set up for Cluster or Sentinel.
type Discovery struct {
	ClusterListen   Address  `placeholder:"ADDRESS" help:"Address for Redis Cluster clients. Default: none."`
	SentinelListen  Address  `placeholder:"ADDRESS" help:"Address at which Sentinel clients ask for a node. Default: none."`
	SentinelName    []string `default:"mymaster" help:"Names that SENTINEL MASTERS lists. Any name works in the other subcommands."`
	ClientAdvertise Host     `placeholder:"HOST" help:"Host that those two ports give out for this node. Default: from their addresses, or else from --advertise."`
}

// ClientLimits holds the flags that bound what clients may take.
type ClientLimits struct {
	MaxClients      int        `placeholder:"N" help:"Client connections at once, within what the limit on open files allows. Default: CONFIG's maxclients, at first 20000."`
	MaxClientMemory size.Bytes `placeholder:"SIZE" help:"Memory that all clients' requests and replies may hold. Default: a quarter of the machine's or container's."`
}

// Host is a name or an IP address.
type Host string

// UnmarshalText reads a host, with or without brackets around IPv6.
func (h *Host) UnmarshalText(text []byte) error {
	host := strings.Trim(strings.TrimSpace(string(text)), "[]")
	if ip := net.ParseIP(host); ip.IsUnspecified() {
		return fmt.Errorf("%q is no address that a client could connect to", text)
	} else if ip == nil && strings.ContainsFunc(host, func(c rune) bool { return c <= ' ' || strings.ContainsRune(":/@,", c) }) {
		return fmt.Errorf("%q is not a host name or an IP address alone: ports come from the addresses that the node listens on", text)
	}
	*h = Host(host)
	return nil
}

// clientPort is a port that speaks RESP.
type clientPort struct {
	flag    string
	address Address
	mode    proxy.Mode
	net.Listener
}

// clientPorts starts with the main port.
func (c *Config) clientPorts() []clientPort {
	ports := []clientPort{{flag: "--listen", address: c.Listen, mode: proxy.Standalone}}
	if address := c.Discovery.ClusterListen; address != "" {
		ports = append(ports, clientPort{flag: "--cluster-listen", address: address, mode: proxy.Cluster})
	}
	if address := c.Discovery.SentinelListen; address != "" {
		ports = append(ports, clientPort{flag: "--sentinel-listen", address: address, mode: proxy.Sentinel})
	}
	return ports
}

func (n *Node) openPorts() (err error) {
	for _, port := range n.config.clientPorts() {
		if port.Listener, err = port.address.listen(port.flag); err != nil {
			return err
		}
		n.clientPorts = append(n.clientPorts, port)
	}
	if n.httpPort, err = n.config.HTTPListen.listen("--http-listen"); err != nil {
		return err
	}
	n.httpPort = netutil.LimitListener(n.httpPort, maxHTTPConnections)
	// Probes and browsers seldom have a certificate, and this port shows no data.
	if config := n.secrets.certificates.Config(tls.NoClientCert); config != nil {
		n.httpPort = tls.NewListener(n.httpPort, config)
	}
	return nil
}

// proxyConfig lacks only the cluster.
func (n *Node) proxyConfig() (proxy.Config, error) {
	limits := n.config.Limits
	config := proxy.Config{
		TLS: n.secrets.forClients(), MaxClients: limits.MaxClients, MaxClientBytes: int64(limits.MaxClientMemory),
		SentinelNames: strings.Fields(strings.Join(n.config.Discovery.SentinelName, " ")), Version: n.version, Logger: n.log,
	}
	switch {
	case config.MaxClients < 0:
		return config, errors.New("--max-clients must be at least 1")
	case config.MaxClientBytes == 0:
		available, err := heap.Available()
		if err != nil {
			return config, fmt.Errorf("set --max-client-memory, as the machine's memory is unknown: %w", err)
		}
		config.MaxClientBytes = available / clientMemoryShare
	case config.MaxClientBytes < minClientBytes:
		return config, fmt.Errorf("--max-client-memory must be at least %dmb", minClientBytes>>20)
	}
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return config, fmt.Errorf("cannot read the limit on open files: %w", err)
	}
	config.Descriptors = int(min(files.Cur-min(ownDescriptors, files.Cur/2), math.MaxInt32))
	return config, nil
}

// serveClients serves the client ports, and reports the failure of any.
func (n *Node) serveClients(ctx context.Context, fail func(error)) {
	if len(n.clientPorts) > 1 {
		n.proxy.Announce(ctx, n.endpoint())
	}
	for _, port := range n.clientPorts {
		n.servers.Go(func() { fail(portError{"client", n.proxy.Serve(port, port.mode)}) })
	}
}

func (n *Node) endpoint() endpoints.Ports {
	ports := endpoints.Ports{TLS: n.secrets.certificates != nil}
	for _, port := range n.clientPorts {
		bound := port.Addr().(*net.TCPAddr)
		switch port.mode {
		case proxy.Standalone:
			ports.Main = bound.Port
		case proxy.Cluster:
			ports.Cluster = bound.Port
		case proxy.Sentinel:
			ports.Sentinel = bound.Port
		}
		// A main port on loopback says nothing of where other machines should go.
		if ports.Host == "" || net.ParseIP(ports.Host).IsLoopback() {
			if ports.Host = bound.IP.String(); bound.IP.IsUnspecified() {
				ports.Host, _, _ = net.SplitHostPort(n.PeerAddress())
			}
		}
	}
	ports.Host = cmp.Or(string(n.config.Discovery.ClientAdvertise), ports.Host)
	return ports
}

// guardHost keeps web pages from a port on loopback. A page could reach it by
// pointing its own domain at 127.0.0.1, but cannot hide that domain.
func (n *Node) guardHost(next http.Handler) http.Handler {
	if !n.httpPort.Addr().(*net.TCPAddr).IP.IsLoopback() || n.secrets.certificates != nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(WithPort(strings.ToLower(r.Host), "80"))
		own, _, _ := net.SplitHostPort(strings.ToLower(string(n.config.HTTPListen)))
		if host != "" && host != own && net.ParseIP(host) == nil && !strings.HasSuffix("."+strings.TrimSuffix(host, "."), ".localhost") {
			http.Error(w, "this port is on loopback, and answers only to localhost or an IP address", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}
