package catalog

import (
	"errors"
	"strconv"
	"strings"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/size"
)

// The settings of memory.
const (
	// MaxMemory replaces each node's own budget. It is no part of a Start.
	MaxMemory       = "maxmemory"
	MaxMemoryPolicy = "maxmemory-policy"
	// NewerMaxMemoryTable names the nodes whose flag has changed since MaxMemory was set.
	NewerMaxMemoryTable = "newer-maxmemory"
)

func parseMaxMemory(text string) (string, error) {
	bytes, err := size.Parse(text)
	if err != nil {
		return "", errors.New("argument must be a memory value")
	}
	return strconv.FormatInt(bytes, 10), nil
}

func parsePolicy(text string) (string, error) {
	policy, err := keyspace.ParsePolicy(strings.TrimSpace(text))
	return policy.String(), err
}
