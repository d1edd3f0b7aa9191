package catalog

import (
	"errors"
	"fmt"

	"github.com/flotilla-cache/flotilla/cluster/acl"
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
	return c.changeUsers(func(users *acl.Users, stored meta.Table) ([]meta.Change, error) {
		if users.Named(name) == nil && stored.Len() >= MaxUsers {
			return nil, fmt.Errorf("ERR a cluster is limited to %d users", MaxUsers)
		}
		user, err := users.Edit(name, rules)
		if err != nil {
			return nil, err
		}
		return []meta.Change{meta.Put(usersTable, name, user.Encode())}, nil
	})
}

// DeleteUsers deletes those of the named users that exist, and counts them.
func (c *Catalog) DeleteUsers(names [][]byte) (deleted int, err error) {
	err = c.changeUsers(func(_ *acl.Users, stored meta.Table) (changes []meta.Change, _ error) {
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

// changeUsers calls change again if another node got there first.
func (c *Catalog) changeUsers(change func(*acl.Users, meta.Table) ([]meta.Change, error)) error {
	for {
		view := c.View()
		stored := view.state.Table(usersTable)
		changes, err := change(view.Users, stored)
		if err != nil {
			return err
		}
		unchanged := []meta.Change{meta.IfVersion(usersTable, stored.Version())}
		if err := c.Update(append(unchanged, changes...)...); !errors.Is(err, meta.ErrConflict) {
			return err
		}
	}
}
