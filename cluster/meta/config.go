package meta

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/flotilla-cache/flotilla/cluster/gossip"
	"github.com/flotilla-cache/flotilla/cluster/group"
)

// Defaults and limits of a Config.
const (
	DefaultReplicas     = 3
	DefaultReplaceAfter = 10 * time.Minute
	MaxShards           = 1024
	maxNameBytes        = 255
)

// Config describes a node. Errors name its fields by their flags.
type Config struct {
	// Name and Zone are fixed when the node becomes a member.
	Name, Zone string
	DataDir    string

	Listen    string // the peer port, as host:port; port 0 picks a free one
	Advertise string // by default from Listen
	Secret    string

	// Join lists other nodes as host:port. A host may have several addresses.
	// Without any, an empty node founds a cluster of its own.
	Join []string
	// Expect makes the first so many addresses of Join the founders. With zero,
	// an empty node only ever joins.
	Expect int
	// Replicas and Shards count only at founding. Zero gives DefaultReplicas,
	// and one shard for each node.
	Replicas, Shards int
	// Memory founds a cluster whose shards write nothing to disk.
	Memory bool
	// Dataless makes a member that holds no shard and never votes. It only ever joins.
	Dataless bool

	// AfterRecovery, if set, gives the changes of tables with which a recovered cluster begins.
	AfterRecovery func(latest *State) []Change

	// ReplaceAfter is how long a member may be away before it counts as gone.
	// Zero gives DefaultReplaceAfter.
	ReplaceAfter time.Duration

	// ElectionTimeout is also how long a link may be silent. Zero gives the default of group.
	ElectionTimeout time.Duration
	Logger          *slog.Logger
}

// terms are the settings on which founders must agree.
type terms struct {
	Founders int  `json:"founders"`
	Replicas int  `json:"replicas"`
	Shards   int  `json:"shards"`
	Memory   bool `json:"memory,omitempty"`
}

func (t terms) String() string {
	text := fmt.Sprintf("--expect %d --replicas %d --shards %d", t.Founders, t.Replicas, t.Shards)
	if t.Memory {
		text += " --durability memory"
	}
	return text
}

func (c *Config) terms() terms {
	founders := c.Expect
	if len(c.Join) == 0 {
		founders = 1
	}
	return terms{founders, cmp.Or(c.Replicas, DefaultReplicas), cmp.Or(c.Shards, founders), c.Memory}
}

func (c *Config) check() error {
	for _, seed := range c.Join {
		if _, _, err := gossip.SplitSeed(seed); err != nil {
			return fmt.Errorf("--join: %w", err)
		}
	}
	switch {
	case c.DataDir == "":
		return errors.New("--data-dir must not be empty")
	case c.Expect < 0 || c.Expect > MaxShards:
		return fmt.Errorf("--expect must be from 1 to %d", MaxShards)
	case c.Dataless && (len(c.Join) == 0 || c.Expect > 0):
		return errors.New("a node without data cannot found a cluster: give it --join, and no --expect")
	case c.ReplaceAfter < 0:
		return errors.New("--replace-after must be above zero")
	case c.Replicas < 0:
		return errors.New("--replicas must be at least 1")
	case c.Shards < 0 || c.Shards > MaxShards:
		return fmt.Errorf("--shards must be from 1 to %d", MaxShards)
	case c.ElectionTimeout < group.MinElectionTimeout:
		return fmt.Errorf("--election-timeout must be at least %v", group.MinElectionTimeout)
	}
	return Member{Name: c.Name, Zone: c.Zone}.checkNames()
}

func (m Member) checkNames() error {
	if m.Name == "" {
		return errors.New("--name must not be empty")
	}
	for flag, text := range map[string]string{"--name": m.Name, "--zone": m.Zone} {
		if len(text) > maxNameBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			return fmt.Errorf("%s must be printable text of at most %d bytes", flag, maxNameBytes)
		}
	}
	return nil
}
