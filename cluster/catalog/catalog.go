// Package catalog holds what is set once for the whole cluster: settings, users,
// scripts and functions. They live in tables of the metadata group. Reading them never
// waits for that group.
package catalog

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/flotilla-cache/flotilla/cluster/acl"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/script"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// SettingsTable holds what CONFIG SET has stored.
const SettingsTable = "settings"

const (
	librariesTable = "libraries"
	// loadedTable holds the scripts of SCRIPT LOAD by digest, and evaluatedTable
	// the latest of EVAL, each behind eight bytes that give its age.
	loadedTable    = "scripts"
	evaluatedTable = "evaluated"
)

// Catalog is one node's way to the tables. It is safe for concurrent use.
type Catalog struct {
	meta    *meta.Cluster
	start   Start
	timeout time.Duration
	logger  *slog.Logger

	mu       sync.Mutex // orders the building of views
	view     atomic.Pointer[View]
	compiled compiledScripts
	// remembering joins the first EVALs of a script, and forgetful says that the last one was not stored.
	remembering singleflight.Group
	forgetful   atomic.Bool
}

// View is the catalog at one moment. It never changes.
type View struct {
	Libraries     *script.Libraries
	Users         *acl.Users
	Clients       ClientLimits
	Notifications Notifications
	Policy        keyspace.Policy
	Monitoring    Monitoring
	// BusyThresholdMillis and MaxTrackedKeys are zero for no limit.
	BusyThresholdMillis, MaxTrackedKeys int64

	start Start
	state *meta.State
	// scripts caches compiled scripts by digest, for one version of their tables.
	scripts *scriptsByDigest
}

// New returns a catalog whose changes give up after timeout. The checked settings
// of start count wherever the cluster has none.
func New(cluster *meta.Cluster, table *command.Table, start Start, timeout time.Duration, logger *slog.Logger) *Catalog {
	c := &Catalog{meta: cluster, start: start, timeout: timeout, logger: logger}
	c.view.Store(&View{Libraries: new(script.Libraries), Users: acl.NewUsers(table), start: start})
	return c
}

// View returns the current view. The node must be a member.
func (c *Catalog) View() *View {
	if view := c.view.Load(); view.state == c.meta.State() {
		return view
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	view := *c.view.Load()
	before, state := view.state, c.meta.State()
	changed := func(table string) bool {
		return before == nil || before.Table(table).Version() != state.Table(table).Version()
	}
	view.state = state
	if changed(SettingsTable) {
		view.applySettings()
	}
	if changed(loadedTable) || changed(evaluatedTable) {
		view.scripts = &scriptsByDigest{scripts: map[string]*script.Script{}}
	}
	if changed(usersTable) {
		view.Users = view.Users.WithStored(state.Table(usersTable).All())
	}
	if changed(librariesTable) {
		view.Libraries = c.rebuild(view.Libraries, state)
	}
	c.view.Store(&view)
	return &view
}

// Update changes tables. Its errors are worded as replies.
func (c *Catalog) Update(changes ...meta.Change) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	return asReply(c.meta.Update(ctx, changes...))
}

// amend makes the changes that plan derives from a table. It calls plan again if
// another node got there first.
func (c *Catalog) amend(table string, plan func(*View, meta.Table) ([]meta.Change, error)) error {
	for {
		view := c.View()
		stored := view.state.Table(table)
		changes, err := plan(view, stored)
		if err != nil {
			return err
		}
		if err := c.Update(slices.Insert(changes, 0, meta.IfVersion(table, stored.Version()))...); !errors.Is(err, meta.ErrConflict) {
			return err
		}
	}
}

type replyError struct {
	code string
	error
}

func (e replyError) Error() string { return e.code + " " + e.error.Error() }
func (e replyError) Unwrap() error { return e.error }

func asReply(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, meta.ErrUnavailable):
		return replyError{"UNAVAILABLE", err}
	case errors.Is(err, meta.ErrUncertain):
		return replyError{"UNCERTAIN", err}
	default:
		return replyError{"ERR", err}
	}
}
