package keyspace

import (
	"fmt"
	"strings"
)

// Policy says which keys go when memory is full.
type Policy uint8

// The policies. The zero value evicts nothing.
const (
	NoEviction Policy = iota
	VolatileLRU
	VolatileLFU
	VolatileRandom
	VolatileTTL
	AllKeysLRU
	AllKeysLFU
	AllKeysRandom

	policyCount
)

// String returns the name that maxmemory-policy gives.
func (p Policy) String() string {
	return [policyCount]string{
		"noeviction", "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl",
		"allkeys-lru", "allkeys-lfu", "allkeys-random",
	}[p]
}

// ParsePolicy reads a policy's name, in any case. Its error is worded as Redis's.
func ParsePolicy(name string) (Policy, error) {
	var names []string
	for p := range policyCount {
		if strings.EqualFold(name, p.String()) {
			return p, nil
		}
		names = append(names, ((p + 1) % policyCount).String())
	}
	return 0, fmt.Errorf("argument(s) must be one of the following: %s", strings.Join(names, ", "))
}

// CountsUses reports whether the policy goes by frequency.
func (p Policy) CountsUses() bool { return p == VolatileLFU || p == AllKeysLFU }

// GoesByUse reports whether the policy goes by recency or frequency.
func (p Policy) GoesByUse() bool { return p == VolatileLRU || p == AllKeysLRU || p.CountsUses() }

func (p Policy) volatile() bool { return p != NoEviction && p < AllKeysLRU }
