package catalog

import (
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/script"
)

// ChangeLibraries replaces the libraries by what change makes of them. It calls
// change again if another node got there first.
func (c *Catalog) ChangeLibraries(change func(*script.Libraries) (script.Sources, error)) error {
	return c.amend(librariesTable, func(view *View, table meta.Table) (changes []meta.Change, _ error) {
		sources, err := change(view.Libraries)
		if err != nil {
			return nil, err
		}
		for name := range table.All() {
			if _, kept := sources[name]; !kept {
				changes = append(changes, meta.Delete(librariesTable, name))
			}
		}
		for name, source := range sources {
			if stored, _ := table.Get(name); string(stored) != source {
				changes = append(changes, meta.Put(librariesTable, name, []byte(source)))
			}
		}
		return changes, nil
	})
}

func (c *Catalog) rebuild(last *script.Libraries, state *meta.State) *script.Libraries {
	sources := script.Sources{}
	for name, source := range state.Table(librariesTable).All() {
		sources[name] = string(source)
	}
	libraries, err := last.Rebuild(sources)
	if err != nil {
		c.logger.Error("the cluster's functions do not load on this node, which keeps the ones before", "error", err)
		return last
	}
	return libraries
}
