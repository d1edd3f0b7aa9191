package proxy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// clientFilter picks connections, on any node. A zero field matches all.
type clientFilter struct {
	IDs                   []uint64
	Type, User            string
	Address, LocalAddress *string
	MinAgeSeconds         int64
	// Except is the id of a connection to leave out.
	Except uint64
}

func (f *clientFilter) matches(c *conn) bool {
	p, _ := c.snapshot()
	kind := "normal"
	if c.listening.Load() {
		kind = "pubsub"
	}
	return c.id != f.Except && (f.IDs == nil || slices.Contains(f.IDs, c.id)) && cmp.Or(f.Type, kind) == kind &&
		cmp.Or(f.User, p.user) == p.user && secondsSince(c.opened) >= f.MinAgeSeconds &&
		(f.Address == nil || *f.Address == c.socket.RemoteAddr().String()) &&
		(f.LocalAddress == nil || *f.LocalAddress == c.socket.LocalAddr().String())
}

func (f *clientFilter) setType(name []byte) error {
	if f.Type = strings.ToLower(string(name)); !slices.Contains([]string{"normal", "pubsub", "master", "replica", "slave"}, f.Type) {
		return errorf("ERR Unknown client type '%s'", name)
	}
	return nil
}

func (s *Server) matching(f clientFilter) []*conn {
	conns := slices.DeleteFunc(s.allConns(), func(c *conn) bool { return !f.matches(c) })
	slices.SortFunc(conns, func(a, b *conn) int { return cmp.Compare(a.id, b.id) })
	return conns
}

func (s *Server) listClients(f clientFilter) string {
	var lines strings.Builder
	for _, c := range s.matching(f) {
		lines.WriteString(c.describe())
	}
	return lines.String()
}

func (s *Server) killClients(f clientFilter) int {
	conns := s.matching(f)
	for _, c := range conns {
		s.forget(c)
		c.kill()
	}
	return len(conns)
}

func (c *conn) clientList(cmd *fsm.Command) error {
	var f clientFilter
	switch args := cmd.Args[2:]; {
	case len(args) == 0:
	case len(args) == 2 && is(args[0], "type"):
		if err := f.setType(args[1]); err != nil {
			return err
		}
	case len(args) > 1 && is(args[0], "id"):
		for _, arg := range args[1:] {
			id, ok := resp.ParseInt(arg)
			if !ok {
				return command.Error("ERR Invalid client ID")
			}
			f.IDs = append(f.IDs, uint64(id))
		}
	default:
		return errSyntax
	}
	c.show()
	c.reply.Verbatim(strings.Join(slices.Sorted(maps.Values(askAll(c.server.listing, f))), ""))
	return nil
}

func (c *conn) clientKill(cmd *fsm.Command) error {
	args := cmd.Args[2:]
	if len(args) == 1 {
		if c.killMatching(clientFilter{Address: new(string(args[0]))}) == 0 {
			return command.Error("ERR No such client")
		}
		return c.ok(nil)
	}
	f := clientFilter{Except: c.id}
	for ; len(args) > 1; args = args[2:] {
		if err := c.setKillOption(&f, args[0], args[1]); err != nil {
			return err
		}
	}
	if len(args) > 0 {
		return errSyntax
	}
	c.reply.Count(c.killMatching(f))
	return nil
}

func (c *conn) setKillOption(f *clientFilter, option, value []byte) error {
	n, isNumber := resp.ParseInt(value)
	switch {
	case is(option, "id"):
		if f.IDs = []uint64{uint64(n)}; !isNumber || n < 1 {
			return command.Error("ERR client-id should be greater than 0")
		}
	case is(option, "maxage"):
		if f.MinAgeSeconds = n; !isNumber {
			return command.Error("ERR maxage is not an integer or out of range")
		} else if n < 1 {
			return command.Error("ERR maxage should be greater than 0")
		}
	case is(option, "type"):
		return f.setType(value)
	case is(option, "addr"):
		f.Address = new(string(value))
	case is(option, "laddr"):
		f.LocalAddress = new(string(value))
	case is(option, "user"):
		if f.User = string(value); c.view.Users.Named(f.User) == nil {
			return errorf("ERR No such user '%s'", value)
		}
	case is(option, "skipme") && is(value, "yes"):
		f.Except = c.id
	case is(option, "skipme") && is(value, "no"):
		f.Except = 0
	default:
		return errSyntax
	}
	return nil
}

// killMatching closes this connection, if it matches, only after its reply.
func (c *conn) killMatching(f clientFilter) (killed int) {
	if c.show(); f.matches(c) {
		c.closing, killed = true, 1
	}
	f.Except = c.id
	for _, n := range askAll(c.server.killing, f) {
		killed += n
	}
	return killed
}
