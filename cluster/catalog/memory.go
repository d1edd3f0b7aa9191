package catalog

import (
	"strings"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// The settings of memory.
const (
	// MaxMemory replaces each node's own budget. It is no part of a Start.
	MaxMemory       = "maxmemory"
	MaxMemoryPolicy = "maxmemory-policy"
	// NewerMaxMemoryTable names the nodes whose flag has changed since MaxMemory was set.
	NewerMaxMemoryTable = "newer-maxmemory"
)

func parsePolicy(text string) (string, error) {
	policy, err := keyspace.ParsePolicy(strings.TrimSpace(text))
	return policy.String(), err
}
