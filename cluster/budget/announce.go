package budget

import (
	"context"
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// configTable holds the Config with which each node last started. It goes by
// name, so that a node that comes back with an empty disk has its past.
const configTable = "budgets"

func (c Config) encode() []byte {
	return binary.AppendVarint(binary.AppendVarint(nil, c.Bytes), c.DefaultBytes)
}

func storedConfig(state *meta.State, name string) (Config, bool) {
	stored, known := state.Table(configTable).Get(name)
	in := wire.NewReader(stored)
	return Config{in.Varint(), in.Varint()}, known
}

// Announce publishes this node's Config. It tries until it has, or ctx ends.
func (b *Budget) Announce(ctx context.Context) {
	catalog.Publish(ctx, b.meta, b.config.announcement)
}

// announcement returns what a start with c changes, if anything. A flag that has
// changed since the last start wins over what CONFIG SET has stored.
func (c Config) announcement(state *meta.State, name string) []meta.Change {
	last, known := storedConfig(state, name)
	if known && last == c {
		return nil
	}
	changes := []meta.Change{meta.Put(configTable, name, c.encode())}
	if known && last.Bytes != c.Bytes {
		changes = append(changes, meta.Put(catalog.NewerMaxMemoryTable, name, []byte{1}))
	}
	for other := range state.Table(configTable).All() {
		if _, isMember := state.Named(other); !isMember {
			changes = append(changes, meta.Delete(configTable, other), meta.Delete(catalog.NewerMaxMemoryTable, other))
		}
	}
	return changes
}
