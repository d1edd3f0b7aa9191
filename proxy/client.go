package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const errClientName = command.Error("ERR Client names cannot contain spaces, newlines or special characters.")

// profile is what a connection shows of itself.
type profile struct {
	name, user, library, libraryVersion string
	last                                *command.Spec
	noEvict                             bool

	// The rest is filled in by show.
	active                           time.Time
	db                               int
	version                          resp.Version
	channels, patterns, shardChannel int
	// queued is -1 outside MULTI.
	queued, queuedBytes, watched                 int
	unparsedBytes                                int
	tracks, broadcasts, monitors, stale, noTouch bool
}

func clientHandlers() map[string]handler {
	return map[string]handler{
		"client|setinfo": (*conn).clientSetInfo, "client|reply": (*conn).clientReply, "client|unblock": (*conn).clientUnblock,
		"client|list": (*conn).clientList, "client|kill": (*conn).clientKill, "client|pause": (*conn).clientPause, "client|unpause": (*conn).clientUnpause,
		"client|no-touch": func(c *conn, cmd *fsm.Command) error { return c.ok(setSwitch(&c.data.NoTouch, cmd.Args[2])) },
		"client|no-evict": func(c *conn, cmd *fsm.Command) error { return c.ok(setSwitch(&c.profile.noEvict, cmd.Args[2])) },
		"client|id": func(c *conn, _ *fsm.Command) error {
			c.reply.Int(int64(c.id))
			return nil
		},
		"client|setname": func(c *conn, cmd *fsm.Command) error {
			if !isPrintable(cmd.Args[2]) {
				return errClientName
			}
			c.profile.name = string(cmd.Args[2])
			return c.ok(nil)
		},
		"client|getname": func(c *conn, _ *fsm.Command) error {
			if c.profile.name == "" {
				c.reply.Null()
			} else {
				c.reply.BulkString(c.profile.name)
			}
			return nil
		},
		"client|info": func(c *conn, _ *fsm.Command) error {
			c.show()
			c.reply.Verbatim(c.describe())
			return nil
		},
	}
}

func setSwitch(on *bool, word []byte) error {
	if !is(word, "on") && !is(word, "off") {
		return errSyntax
	}
	*on = is(word, "on")
	return nil
}

// isPrintable reports whether text can stand in a line of CLIENT LIST.
func isPrintable(text []byte) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return b < '!' || b > '~' })
}

func (c *conn) clientSetInfo(cmd *fsm.Command) error {
	attribute, value := cmd.Args[2], cmd.Args[3]
	field := &c.profile.library
	if is(attribute, "lib-ver") {
		field = &c.profile.libraryVersion
	} else if !is(attribute, "lib-name") {
		return errorf("ERR Unrecognized option '%s'", attribute)
	}
	if !isPrintable(value) {
		return errorf("ERR %s cannot contain spaces, newlines or special characters.", attribute)
	}
	*field = string(value)
	return c.ok(nil)
}

// show lets other goroutines see the connection as it is now.
func (c *conn) show() {
	p := &c.profile
	p.active, p.db, p.version, p.watched, p.unparsedBytes = time.Now(), c.data.DB, c.data.Version, c.data.Watched(), len(c.in.Bytes())
	p.tracks, p.broadcasts = c.tracking.tracker != nil, len(c.tracking.prefixes) > 0
	p.stale = c.data.Stale
	if p.queued, p.queuedBytes = -1, c.multi.bytes; c.multi.open {
		p.queued = len(c.multi.queued)
	}
	if s := c.subscriptions; s != nil {
		p.channels, p.patterns, p.shardChannel = s.Len(bus.Channels), s.Len(bus.Patterns), s.Len(bus.ShardChannels)
	}
	p.monitors = c.monitoring != nil
	p.noTouch = c.data.NoTouch
	c.countAs(stats.Subscribers, c.listening.Load())
	c.countAs(stats.Watchers, p.watched > 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shown = *p
}

func (c *conn) snapshot() (p profile, blocked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shown, c.unblock != nil
}

// describe returns the connection's line in CLIENT LIST. Any goroutine may call it.
func (c *conn) describe() string {
	p, blocked := c.snapshot()
	var flags []byte
	for i, set := range []bool{p.monitors, c.listening.Load(), p.queued >= 0, blocked, p.tracks, c.redirect.broken.Load(), p.broadcasts, p.stale, p.noEvict, p.noTouch} {
		if set {
			flags = append(flags, "OPxbtRBreT"[i])
		}
	}
	last, redirect, unread := "NULL", int64(-1), c.out.Unread()
	if p.last != nil {
		last = p.last.Name
	}
	if p.tracks {
		redirect = int64(c.redirect.client.Load())
	}
	return fmt.Sprintf("id=%d addr=%s laddr=%s fd=-1 name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=%d ssub=%d multi=%d watch=%d "+
		"qbuf=%d qbuf-free=0 argv-mem=0 multi-mem=%d rbs=0 rbp=0 obl=0 oll=0 omem=%d tot-mem=%d events=r cmd=%s user=%s redir=%d resp=%d "+
		"lib-name=%s lib-ver=%s\n",
		c.id, c.socket.RemoteAddr(), c.socket.LocalAddr(), p.name, secondsSince(c.opened), secondsSince(p.active), cmp.Or(string(flags), "N"),
		p.db, p.channels, p.patterns, p.shardChannel, p.queued, p.watched,
		p.unparsedBytes, p.queuedBytes, unread, p.unparsedBytes+p.queuedBytes+unread, last, p.user, redirect, p.version, p.library, p.libraryVersion)
}

func secondsSince(t time.Time) int64 { return int64(time.Since(t) / time.Second) }
