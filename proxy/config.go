package proxy

import (
	"bytes"
	"net"
	"slices"
	"strconv"

	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/internal/glob"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

func (c *conn) configGet(cmd *fsm.Command) error {
	view, start, count := c.data.Catalog.View(), c.reply.Mark(), 0
	for _, setting := range catalog.Settings() {
		if slices.ContainsFunc(cmd.Args[2:], func(pattern []byte) bool { return glob.Match(bytes.ToLower(pattern), []byte(setting.Name)) }) {
			c.reply.BulkString(setting.Name)
			c.reply.BulkString(c.setting(view, setting.Name))
			count++
		}
	}
	c.reply.Wrap(start, (*resp.Writer).Map, count)
	return nil
}

// setting returns a parameter's value, of which some depend on the node.
func (c *conn) setting(view *catalog.View, name string) string {
	host, port, _ := net.SplitHostPort(c.socket.LocalAddr().String())
	switch {
	case name == catalog.MaxMemory:
		return strconv.FormatInt(c.server.Cluster.Budget().Bytes(), 10)
	case name == catalog.MaxClients:
		return strconv.Itoa(c.server.maxClients())
	case name == catalog.RequirePass && !view.Users.Default().NeedsNoPassword():
		return "(redacted)"
	case name == "bind":
		return host
	case name == "port":
		return port
	case name == "appendonly" && c.server.Cluster.Meta().State().Memory:
		return "no"
	}
	return view.Setting(name)
}

func (c *conn) configSet(cmd *fsm.Command) error {
	if len(cmd.Args)%2 != 0 {
		return errSyntax
	}
	if len(cmd.Args) == 4 && is(cmd.Args[2], catalog.RequirePass) {
		return c.requirePass(cmd.Args[3])
	}
	var pairs []string
	for _, arg := range cmd.Args[2:] {
		pairs = append(pairs, string(arg))
	}
	defer c.server.trackers.Trim()
	return c.ok(c.data.Catalog.Set(pairs, func(name string) string { return c.setting(c.view, name) }))
}
