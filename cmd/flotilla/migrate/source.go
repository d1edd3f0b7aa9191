package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
	"github.com/flotilla-cache/flotilla/slots"
)

var errResharding = errors.New("the source is moving slots or changing primaries: import once it has finished")

// source is a live Redis or Valkey, or a cluster of them.
type source struct {
	endpoint remote.Endpoint
	servers  []*server
}

// server is a standalone source, or a primary of a cluster.
type server struct {
	*remote.Client
	// owned is nil unless it is part of a cluster.
	owned *slots.Set
}

func (s *server) blame(err error) error {
	switch address := s.Addr; {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case remote.HasErrorPrefix(err, "NOAUTH"):
		return fmt.Errorf("the source %s needs a password: put it in the URL, or set --source-password-file", address)
	default:
		return fmt.Errorf("the source %s: %w", address, err)
	}
}

func (s *source) connect(address string) *server {
	endpoint := s.endpoint
	endpoint.Addr = address
	return &server{Client: remote.New(endpoint)}
}

func openSource(ctx context.Context, endpoint remote.Endpoint) (*source, error) {
	s := &source{endpoint: endpoint}
	seed := s.connect(endpoint.Addr)
	info, err := seed.Do(ctx, "INFO", "cluster").Fields()
	if err == nil && info["cluster_enabled"] != "1" {
		s.servers = []*server{seed}
		return s, nil
	}
	defer seed.Close()
	if err != nil {
		return nil, seed.blame(err)
	}
	layout, err := seed.layout(ctx)
	if err != nil {
		return nil, seed.blame(err)
	}
	for _, address := range slices.Sorted(maps.Keys(layout)) {
		primary := s.connect(address)
		primary.owned = slots.SetOf(layout[address]...)
		s.servers = append(s.servers, primary)
	}
	if err := s.requireSteady(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *source) close() {
	for _, server := range s.servers {
		_ = server.Close()
	}
}

// layout returns the slots of each primary, by its address.
func (s *server) layout(ctx context.Context) (map[string][]slots.Range, error) {
	ranges, err := s.Do(ctx, "CLUSTER", "SLOTS").Items()
	if err == nil && len(ranges) == 0 {
		err = errors.New("it is a cluster that has assigned no slots")
	}
	ownHost, _, _ := net.SplitHostPort(s.Addr)
	layout := map[string][]slots.Range{}
	for _, r := range ranges {
		first, _ := r.At(0).Int64()
		last, _ := r.At(1).Int64()
		// A node that has met no other does not know its own address.
		host, _ := r.At(2).At(0).Text()
		port, err := r.At(2).At(1).Int64()
		if err != nil || first < 0 || first > last || last >= slots.Count {
			return nil, errors.New("its reply to CLUSTER SLOTS makes no sense")
		}
		address := net.JoinHostPort(cmp.Or(host, ownHost), fmt.Sprint(port))
		layout[address] = append(layout[address], slots.Range{First: slots.Slot(first), Last: slots.Slot(last)})
	}
	return layout, err
}

// requireSteady fails unless each primary owns what it did at first, and moves
// nothing. A key that moves could be missed by both its primaries' copies.
func (s *source) requireSteady(ctx context.Context) error {
	for _, server := range s.servers {
		if server.owned == nil {
			continue
		}
		nodes, err := server.Do(ctx, "CLUSTER", "NODES").Text()
		if err != nil {
			return server.blame(err)
		}
		layout, err := server.layout(ctx)
		if err != nil {
			return server.blame(err)
		}
		moving := strings.Contains(nodes, "->-") || strings.Contains(nodes, "-<-")
		if moving || *slots.SetOf(layout[server.Addr]...) != *server.owned {
			return errResharding
		}
	}
	return nil
}
