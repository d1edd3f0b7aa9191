package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/meta"
)

const (
	// startsTable holds the settings with which each node last started. It goes by
	// name, so that a node that comes back with an empty disk has its past.
	startsTable  = "starts"
	publishPause = 20 * time.Millisecond
)

// Start holds the settings that a node's flags and file give, by name.
type Start map[string]string

// Checked returns the settings in their usual spelling.
func (s Start) Checked() (Start, error) {
	checked := Start{}
	for name, value := range s {
		setting, known := findSetting(name)
		if !known {
			return nil, fmt.Errorf("%s is not a setting", name)
		}
		value, err := setting.check(value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if setting.Parse != nil {
			checked[setting.Name] = value
		}
	}
	return checked, nil
}

// Adopt makes those of this node's settings the cluster's that have changed since
// its last start; for the others, CONFIG SET stands. It tries until ctx ends.
func (c *Catalog) Adopt(ctx context.Context) {
	Publish(ctx, c.meta, c.start.adoption)
}

// Publish makes the changes, if any, that plan gives for the start of the node
// with a name. It plans and tries again until they are made, or ctx ends.
func Publish(ctx context.Context, cluster *meta.Cluster, plan func(state *meta.State, node string) []meta.Change) {
	for ; ctx.Err() == nil; time.Sleep(publishPause) {
		state := cluster.State()
		self, _ := state.Member(cluster.Self())
		if changes := plan(state, self.Name); changes == nil || cluster.Update(ctx, changes...) == nil {
			return
		}
	}
}

func (s Start) adoption(state *meta.State, node string) []meta.Change {
	starts, settings := state.Table(startsTable), state.Table(SettingsTable)
	encoded, _ := json.Marshal(s) // strings always encode
	changes := []meta.Change{meta.IfVersion(startsTable, starts.Version()), meta.IfVersion(SettingsTable, settings.Version())}
	past := map[string]Start{}
	for name, stored := range starts.All() {
		var start Start
		if _, isMember := state.Named(name); isMember && json.Unmarshal(stored, &start) == nil {
			past[name] = start
		} else {
			changes = append(changes, meta.Delete(startsTable, name))
		}
	}
	last, known := past[node]
	if known && maps.Equal(last, s) {
		return nil
	}
	for name := range last {
		if _, kept := s[name]; !kept {
			changes = append(changes, meta.Delete(SettingsTable, name))
		}
	}
	for name, value := range s {
		_, stored := settings.Get(name)
		// A new node has no last start, and is compared with those of the others.
		if known && !last.has(name, value) || !known && (!stored || len(past) > 0 && noneHas(past, name, value)) {
			changes = append(changes, meta.Put(SettingsTable, name, []byte(value)))
		}
	}
	return append(changes, meta.Put(startsTable, node, encoded))
}

func (s Start) has(name, value string) bool {
	own, given := s[name]
	return given && own == value
}

func noneHas(starts map[string]Start, name, value string) bool {
	for _, start := range starts {
		if start.has(name, value) {
			return false
		}
	}
	return true
}
