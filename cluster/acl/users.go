package acl

import (
	"bytes"
	"iter"
	"maps"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/command"
)

// Users is all users at one time, as one node sees them. It never changes.
//
// The cluster stores the users. The passwords that a node is configured with
// are never stored: the node adds them to the default user's, so that a node
// with a password never lets anybody in without one.
type Users struct {
	table      *command.Table
	stored     map[string]*User
	configured []digest
	// fallback is the default user with the configured passwords.
	fallback *User
}

// NewUsers returns the users of a cluster that has stored none, on a node that
// is configured with no password.
func NewUsers(table *command.Table) *Users {
	us := &Users{table: table}
	return us.WithStored(maps.All(map[string][]byte{}))
}

// WithStored replaces the stored users, each given by name as Encode wrote it.
// A user who has not changed stays the same pointer, and a damaged one is
// there, but off and allowed nothing.
func (us *Users) WithStored(encoded iter.Seq2[string, []byte]) *Users {
	next := *us
	fresh, _ := NewUser(us.table, DefaultName)
	next.stored = map[string]*User{DefaultName: fresh}
	for name, text := range encoded {
		u := us.stored[name]
		if u == nil || !bytes.Equal(u.Encode(), text) {
			var err error
			if u, err = Decode(us.table, text); err != nil {
				u = (&User{table: us.table, name: name, selectors: make([]selector, 1)}).seal()
			}
		}
		next.stored[name] = u
	}
	return next.configure()
}

// WithPasswords replaces the configured passwords.
func (us *Users) WithPasswords(passwords []string) *Users {
	next := *us
	next.configured = nil
	for _, password := range passwords {
		next.configured = append(next.configured, digestOf(password))
	}
	return next.configure()
}

func (us *Users) configure() *Users {
	us.fallback = us.stored[DefaultName].clone()
	for _, password := range us.configured {
		_ = us.fallback.changePasswords('#', string(password)) // a digest is valid
	}
	return us
}

// Default returns the default user.
func (us *Users) Default() *User { return us.fallback }

// Named returns a user, or nil.
func (us *Users) Named(name string) *User {
	if name == DefaultName {
		return us.fallback
	}
	return us.stored[name]
}

// Names lists the users in order.
func (us *Users) Names() []string { return slices.Sorted(maps.Keys(us.stored)) }

// Login returns the user that a name and a password prove, or else a denial.
func (us *Users) Login(name, password []byte) (*User, *Denial) {
	if u := us.Named(string(name)); u != nil && u.Accepts(password) {
		return u, nil
	}
	return nil, &Denial{Reason: DeniedLogin, User: string(name), Object: "AUTH"}
}

// Edit returns what to store for ACL SETUSER. It refuses rules that would seem
// to take a configured password away, since that would go on working.
func (us *Users) Edit(name string, rules [][]byte) (u *User, err error) {
	if name == DefaultName && len(us.configured) > 0 {
		if u, err = us.fallback.With(rules); err != nil {
			return nil, err
		}
		if u.enabled && slices.ContainsFunc(us.configured, func(d digest) bool { return !slices.Contains(u.passwords, d) }) {
			return nil, errorf("ERR the default user's password comes from --password or --password-file: change it there")
		}
	}
	if u = us.stored[name]; u == nil {
		if u, err = NewUser(us.table, name); err != nil {
			return nil, err
		}
	}
	return u.With(rules)
}
