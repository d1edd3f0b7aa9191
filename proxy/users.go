package proxy

import (
	"time"

	"github.com/flotilla-cache/flotilla/cluster/acl"
	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// identity is who a connection is. It looks for new rules each time that it has
// read from its client, so a command costs an unrestricted user only a branch.
type identity struct {
	view *catalog.View
	// user is the default user until the connection has authenticated.
	user          *acl.User
	authenticated bool
	// screened says that its commands need a look before they join a batch.
	screened bool
	checker  acl.Checker
}

func (c *conn) become(user *acl.User, authenticated bool) {
	c.user, c.authenticated, c.profile.user = user, authenticated, user.Name()
	c.screened = !authenticated || !user.Unrestricted() || c.port.mode != Standalone
	if c.data.Permissions = ""; !user.Unrestricted() {
		c.data.Permissions = user.Permissions()
	}
	if c.parser.Limits = c.view.Clients.Request; c.isGuest() {
		c.parser.Limits = resp.GuestLimits()
	}
	c.guest.Store(c.isGuest())
	c.out.SetGuest(c.isGuest())
}

// isGuest reports whether the connection has the smaller limits.
func (c *conn) isGuest() bool { return !c.authenticated || c.port.mode == Sentinel }

func (c *conn) logOut() {
	c.view = c.data.Catalog.View()
	c.become(c.view.Users.Default(), c.view.Users.Default().Open())
}

// refreshUser takes new rules into use, or closes the connection if they end it.
func (c *conn) refreshUser() {
	view := c.data.Catalog.View()
	if view == c.view {
		return
	}
	c.view = view
	if user := view.Users.Named(c.user.Name()); c.outlawed(user) {
		c.closing = true
	} else {
		c.become(user, c.authenticated || user.Open())
	}
}

// outlawed reports whether the connection's user has been deleted, or has lost a
// channel that it listens to. Any goroutine may call it.
func (c *conn) outlawed(user *acl.User) bool {
	if user == nil {
		return true
	}
	return c.port.mode != Sentinel && c.listening.Load() && !user.Unrestricted() &&
		c.subscriptions.Any(func(space bus.Space, name []byte) bool { return !user.MayListen(name, space == bus.Patterns) })
}

// enforceUsers closes the outlawed connections, which may be idle.
func (s *Server) enforceUsers(struct{}) bool {
	users := s.backend.Catalog.View().Users
	for _, c := range s.allConns() {
		if p, _ := c.snapshot(); !c.spared.Load() && c.outlawed(users.Named(p.user)) {
			c.kill()
		}
	}
	return true
}

// deny returns nil if the connection's user may run a command, and logs it if not.
func (c *conn) deny(cmd *fsm.Command, context acl.Context) *acl.Denial {
	denial := c.checker.Check(c.user, cmd.Spec, cmd.Args)
	if denial != nil {
		c.logDenial(*denial, context)
	}
	return denial
}

func (c *conn) logDenial(denial acl.Denial, context acl.Context) {
	if !denial.Logged() {
		return
	}
	c.observed.stripe.Add([...]stats.Counter{
		acl.DeniedCommand: stats.DeniedCommands, acl.DeniedKey: stats.DeniedKeys,
		acl.DeniedChannel: stats.DeniedChannels, acl.DeniedLogin: stats.DeniedLogins,
	}[denial.Reason], 1)
	c.show()
	line := c.describe()
	c.server.denials.Add(denial, context, line[:len(line)-1], time.Now())
}

// ScriptsDenied implements wave.Connection.
func (c *conn) ScriptsDenied(denials []acl.Denial) {
	for _, denial := range denials {
		c.logDenial(denial, acl.InScript)
	}
}

// passes reports whether a screened connection's command may join a batch.
func (c *conn) passes(cmd *fsm.Command) bool {
	if c.isGuest() || isData(cmd.Spec) && c.port.handlers[cmd.Spec.ID] != nil {
		return false
	}
	return c.checker.Check(c.user, cmd.Spec, cmd.Args) == nil && c.moved(cmd) == nil
}

// screen returns the error of a command that may not run on this port, or for this user.
func (c *conn) screen(cmd *fsm.Command) error {
	switch {
	case c.port.mode == Sentinel && c.port.handlers[cmd.Spec.ID] == nil:
		return errorf("ERR unknown command '%s' on the Sentinel port", cmd.Spec.Name)
	case c.port.mode == Sentinel:
		return nil
	case !c.authenticated && !cmd.Spec.Is(command.NoAuth):
		return errNoAuth
	}
	// To Redis, SORT's patterns are an error of the command, which it still queues.
	if denial := c.deny(cmd, c.aclContext()); denial != nil && (denial.Logged() || !c.multi.open) {
		return denial
	}
	return c.moved(cmd)
}

func (c *conn) aclContext() acl.Context {
	if c.multi.open {
		return acl.InMulti
	}
	return acl.TopLevel
}

// screenQueued replaces each queued command that the user may no longer run by
// its error, as Redis does.
func (c *conn) screenQueued(queued []fsm.Command) (refusals map[int]error) {
	if c.user.Unrestricted() {
		return nil
	}
	refusals = map[int]error{}
	for i := range queued {
		switch denial := c.deny(&queued[i], acl.InMulti); {
		case denial == nil:
		case !denial.Logged():
			refusals[i] = denial
		default:
			refusals[i] = command.Error("NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
				"This command is no longer allowed for the following reason: " + [...]string{
				acl.DeniedCommand: "no permission to execute the command or subcommand",
				acl.DeniedKey:     "no permission to touch the specified keys",
				acl.DeniedChannel: "no permission to access one of the channels used as arguments",
			}[denial.Reason])
		}
	}
	return refusals
}

// screenWaiter returns why a blocked command that has been woken may not go on.
func (c *conn) screenWaiter(cmd *fsm.Command) error {
	if c.refreshUser(); c.closing {
		return errGone
	}
	if denial := c.checker.Check(c.user, cmd.Spec, cmd.Args); denial != nil {
		return denial
	}
	return nil
}

func (c *conn) auth(cmd *fsm.Command) error {
	switch args := cmd.Args[1:]; {
	case len(args) > 2:
		return errSyntax
	case len(args) == 2:
		return c.ok(c.logIn(args[0], args[1]))
	case c.view.Users.Default().NeedsNoPassword():
		return command.Error("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	default:
		return c.ok(c.logIn([]byte(acl.DefaultName), args[0]))
	}
}

func (c *conn) logIn(name, password []byte) error {
	user, denial := c.view.Users.Login(name, password)
	if denial != nil {
		c.logDenial(*denial, c.aclContext())
		return denial
	}
	c.become(user, true)
	return nil
}
