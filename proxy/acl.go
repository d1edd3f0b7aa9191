package proxy

import (
	"crypto/rand"
	"encoding/hex"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/acl"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const (
	defaultPasswordBits = 256
	maxPasswordBits     = 4096
	defaultLogEntries   = 10
)

func aclHandlers() map[string]handler {
	noFile := func(*conn, *fsm.Command) error {
		return command.Error("ERR This Redis instance is not configured to use an ACL file. ACL SETUSER keeps each user on disk by itself.")
	}
	return map[string]handler{
		"acl|cat": (*conn).aclCat, "acl|deluser": (*conn).aclDelUser, "acl|dryrun": (*conn).aclDryRun,
		"acl|genpass": (*conn).aclGenPass, "acl|log": (*conn).aclLog, "acl|load": noFile, "acl|save": noFile,
		"acl|setuser": func(c *conn, cmd *fsm.Command) error {
			return c.ok(c.changeUsers(func() error { return c.data.Catalog.SetUser(string(cmd.Args[2]), cmd.Args[3:]) }))
		},
		"acl|getuser": func(c *conn, cmd *fsm.Command) error {
			if user := c.view.Users.Named(string(cmd.Args[2])); user != nil {
				user.Reply(c.reply)
			} else {
				c.reply.Null()
			}
			return nil
		},
		"acl|list": func(c *conn, _ *fsm.Command) error {
			lines := c.view.Users.Names()
			for i, name := range lines {
				lines[i] = c.view.Users.Named(name).String()
			}
			writeStrings(c.reply, lines)
			return nil
		},
		"acl|users": func(c *conn, _ *fsm.Command) error {
			writeStrings(c.reply, c.view.Users.Names())
			return nil
		},
		"acl|whoami": func(c *conn, _ *fsm.Command) error {
			c.reply.BulkString(c.user.Name())
			return nil
		},
	}
}

// changeUsers makes a change, and closes the connections that it outlaws: the
// others before the reply, and this one after it.
func (c *conn) changeUsers(change func() error) error {
	c.spared.Store(true)
	defer func() { c.spared.Store(c.closing) }()
	err := change()
	if err == nil {
		askAll(c.server.enforcing, struct{}{})
		c.refreshUser()
	}
	return err
}

func (c *conn) aclDelUser(cmd *fsm.Command) error {
	names := cmd.Args[2:]
	if slices.ContainsFunc(names, func(name []byte) bool { return string(name) == acl.DefaultName }) {
		return command.Error("ERR The 'default' user cannot be removed")
	}
	var deleted int
	err := c.changeUsers(func() (err error) {
		deleted, err = c.data.Catalog.DeleteUsers(names)
		return err
	})
	if err == nil {
		c.reply.Count(deleted)
	}
	return err
}

func (c *conn) aclCat(cmd *fsm.Command) error {
	switch len(cmd.Args) {
	case 2:
		writeStrings(c.reply, slices.Collect(command.AllCategories.Names()))
		return nil
	case 3:
	default:
		return errSubcommand(cmd)
	}
	category := command.CategoryNamed(string(cmd.Args[2]))
	if category == 0 {
		return errorf("ERR Unknown category '%.128s'", cmd.Args[2])
	}
	var names []string
	for _, spec := range acl.InCategory(c.data.Table, category) {
		names = append(names, spec.Name)
	}
	writeStrings(c.reply, names)
	return nil
}

func (c *conn) aclDryRun(cmd *fsm.Command) error {
	user, args := c.view.Users.Named(string(cmd.Args[2])), cmd.Args[3:]
	if user == nil {
		return errorf("ERR User '%s' not found", cmd.Args[2])
	}
	spec, err := c.data.Table.Lookup(args)
	if spec == nil {
		return errorf("ERR Command '%s' not found", args[0])
	} else if err != nil {
		return err
	}
	if denial := c.checker.Check(user, spec, args); denial != nil && denial.Logged() {
		c.reply.BulkString(denial.Explain())
		return nil
	}
	return c.ok(nil)
}

func (c *conn) aclGenPass(cmd *fsm.Command) error {
	bits, ok := int64(defaultPasswordBits), true
	if len(cmd.Args) > 3 {
		return errSubcommand(cmd)
	} else if len(cmd.Args) == 3 {
		bits, ok = resp.ParseInt(cmd.Args[2])
	}
	if !ok {
		return errNotInteger
	} else if bits <= 0 || bits > maxPasswordBits {
		return errorf("ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to %d", maxPasswordBits)
	}
	random := make([]byte, (bits+7)/8)
	_, _ = rand.Read(random) // never fails
	c.reply.BulkString(hex.EncodeToString(random)[:(bits+3)/4])
	return nil
}

func (c *conn) aclLog(cmd *fsm.Command) error {
	limit, ok := int64(defaultLogEntries), true
	reset := len(cmd.Args) == 3 && is(cmd.Args[2], "reset")
	if len(cmd.Args) > 3 {
		return errSubcommand(cmd)
	} else if len(cmd.Args) == 3 && !reset {
		limit, ok = resp.ParseInt(cmd.Args[2])
	}
	if !ok {
		return errNotInteger
	}
	var entries []acl.Entry
	for _, log := range askAll(c.server.auditing, reset) {
		entries = append(entries, acl.DecodeEntries(log)...)
	}
	if reset {
		return c.ok(nil)
	}
	acl.ReplyLog(c.reply, entries, int(max(limit, 0)), time.Now())
	return nil
}

// audit returns this node's denials, after forgetting them if told to.
func (s *Server) audit(reset bool) []byte {
	if reset {
		s.denials.Reset()
	}
	return acl.EncodeEntries(s.denials.Entries())
}

// requirePass is CONFIG SET requirepass.
func (c *conn) requirePass(password []byte) error {
	rules := [][]byte{[]byte("nopass")}
	if len(password) > 0 {
		rules = [][]byte{[]byte("resetpass"), append([]byte(">"), password...)}
	}
	return c.ok(c.changeUsers(func() error { return c.data.Catalog.SetUser(acl.DefaultName, rules) }))
}
