package catalog

import (
	"fmt"

	"github.com/flotilla-cache/flotilla/cluster/meta"
)

const (
	usersTable = "users"
	// MaxUsers bounds the users of a cluster, each of whom every node keeps in memory.
	MaxUsers = 10_000
)

// SetPasswords replaces the passwords that this node adds to the default user's.
func (c *Catalog) SetPasswords(passwords []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	view := *c.view.Load()
	view.Users = view.Users.WithPasswords(passwords)
	c.view.Store(&view)
}

// SetUser is ACL SETUSER. Its errors are replies.
func (c *Catalog) SetUser(name string, rules [][]byte) error {
	return c.amend(usersTable, func(view *View, stored meta.Table) ([]meta.Change, error) {
		if view.Users.Named(name) == nil && stored.Len() >= MaxUsers {
			return nil, fmt.Errorf("ERR a cluster is limited to %d users", MaxUsers)
		}
		user, err := view.Users.Edit(name, rules)
		if err != nil {
			return nil, err
		}
		return []meta.Change{meta.Put(usersTable, name, user.Encode())}, nil
	})
}

// DeleteUsers deletes those of the named users that exist, and counts them.
func (c *Catalog) DeleteUsers(names [][]byte) (deleted int, err error) {
	err = c.amend(usersTable, func(_ *View, stored meta.Table) (changes []meta.Change, _ error) {
		seen := map[string]bool{}
		for _, name := range names {
			if _, exists := stored.Get(string(name)); exists && !seen[string(name)] {
				seen[string(name)], changes = true, append(changes, meta.Delete(usersTable, string(name)))
			}
		}
		deleted = len(changes)
		return changes, nil
	})
	return deleted, err
}
