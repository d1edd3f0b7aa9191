package proxy

import (
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/proxy/tracking"
)

// trackingState is what CLIENT TRACKING has set.
type trackingState struct {
	tracker *tracking.Tracker
	trackingMode
	// caching says that CLIENT CACHING came just before the current command.
	caching bool
}

type trackingMode struct {
	optIn, optOut, noLoop bool
	// prefixes has at least the empty one in broadcast mode.
	prefixes []string
}

func trackingHandlers() map[string]handler {
	return map[string]handler{
		"client|tracking": (*conn).clientTracking, "client|caching": (*conn).clientCaching, "client|trackinginfo": (*conn).clientTrackingInfo,
		"client|getredir": func(c *conn, _ *fsm.Command) error {
			c.reply.Int(c.redirectID())
			return nil
		},
	}
}

// trackReads notes the keys that commands are about to read. Call done once
// they have run.
func (c *conn) trackReads(commands []fsm.Command) (done func()) {
	t := &c.tracking
	if len(t.prefixes) > 0 || t.optIn && !t.caching || t.optOut && t.caching {
		return func() {}
	}
	var keys []string
	var scripts bool
	for i := range commands {
		cmd := &commands[i]
		scripts = scripts || program.IsScript(cmd)
		for k := 0; k < len(cmd.Keys) && cmd.Spec.Is(command.ReadOnly) && !program.IsScript(cmd); k++ {
			keys = append(keys, string(cmd.Key(k)))
		}
	}
	if t.tracker.Note(keys); !scripts {
		return func() {}
	}
	c.data.Tracked = true
	stop := t.tracker.Record()
	return func() {
		c.data.Tracked = false
		stop()
	}
}

// gatherBroadcasts makes the connection's own writes, until done is called, one
// message for each prefix, however many shards report them.
func (c *conn) gatherBroadcasts() (done func()) {
	if len(c.tracking.prefixes) == 0 {
		return func() {}
	}
	return c.tracking.tracker.Gather()
}

// ScriptsRead implements wave.Connection.
func (c *conn) ScriptsRead(keys []string) { c.tracking.tracker.Note(keys) }

func (c *conn) stopTracking() {
	if c.tracking.tracker != nil {
		c.tracking.tracker.Stop()
		c.tracking, c.data.Caches = trackingState{}, false
		c.redirect.set(0)
	}
}

func (c *conn) clientTracking(cmd *fsm.Command) error {
	mode, broadcast, redirect, err := c.parseTracking(cmd.Args[3:])
	switch {
	case err != nil:
		return err
	case is(cmd.Args[2], "off"):
		c.stopTracking()
		return c.ok(nil)
	case !is(cmd.Args[2], "on"):
		return errSyntax
	}
	t := &c.tracking
	if err := t.admit(mode, broadcast); err != nil {
		return err
	}
	if broadcast && len(mode.prefixes) == 0 {
		mode.prefixes = []string{""}
	}
	mode.prefixes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.prefixes, mode.prefixes))))
	if c.redirect.set(redirect); t.tracker == nil {
		t.tracker = c.server.trackers.Start(c.id, &invalidator{conn: c})
	}
	t.trackingMode, c.data.Caches = mode, true
	t.tracker.Set(tracking.Options{Prefixes: mode.prefixes, NoLoop: mode.noLoop})
	return c.ok(nil)
}

func (c *conn) parseTracking(args [][]byte) (mode trackingMode, broadcast bool, redirect uint64, err error) {
	for ; len(args) > 0 && err == nil; args = args[1:] {
		switch option := args[0]; {
		case is(option, "bcast"):
			broadcast = true
		case is(option, "optin"):
			mode.optIn = true
		case is(option, "optout"):
			mode.optOut = true
		case is(option, "noloop"):
			mode.noLoop = true
		case is(option, "prefix") && len(args) > 1:
			mode.prefixes, args = append(mode.prefixes, string(args[1])), args[1:]
		case !is(option, "redirect") || len(args) == 1:
			err = errSyntax
		case redirect != 0:
			err = command.Error("ERR A client can only redirect to a single other client")
		default:
			args = args[1:]
			redirect, err = c.server.findRedirect(args[0])
		}
	}
	return mode, broadcast, redirect, err
}

// admit checks a new mode against itself and the present one.
func (t *trackingState) admit(mode trackingMode, broadcast bool) error {
	const untilOff = " before disabling tracking for this client, and then re-enabling it with a different mode."
	switch {
	case !broadcast && len(mode.prefixes) > 0:
		return command.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case t.tracker != nil && broadcast != (len(t.prefixes) > 0):
		return command.Error("ERR You can't switch BCAST mode on/off" + untilOff)
	case broadcast && (mode.optIn || mode.optOut):
		return command.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case mode.optIn && mode.optOut:
		return command.Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case mode.optIn && t.optOut, mode.optOut && t.optIn:
		return command.Error("ERR You can't switch OPTIN/OPTOUT mode" + untilOff)
	case len(t.prefixes)+len(mode.prefixes) > tracking.MaxPrefixes:
		return errorf("ERR a connection may track at most %d prefixes", tracking.MaxPrefixes)
	}
	const overlap = "ERR Prefix '%s' overlaps with %s prefix '%s'. Prefixes for a single client must not overlap."
	for i, prefix := range mode.prefixes {
		overlaps := func(other string) bool { return strings.HasPrefix(prefix, other) || strings.HasPrefix(other, prefix) }
		if at := slices.IndexFunc(t.prefixes, overlaps); at >= 0 {
			return errorf(overlap, prefix, "an existing", t.prefixes[at])
		}
		if at := slices.IndexFunc(mode.prefixes[i+1:], overlaps); at >= 0 {
			return errorf(overlap, prefix, "another provided", mode.prefixes[i+1+at])
		}
	}
	return nil
}

func (c *conn) clientCaching(cmd *fsm.Command) error {
	t, yes, no := &c.tracking, is(cmd.Args[2], "yes"), is(cmd.Args[2], "no")
	switch {
	case t.tracker == nil:
		return command.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case yes && !t.optIn:
		return command.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case no && !t.optOut:
		return command.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	case !yes && !no:
		return errSyntax
	}
	t.caching = true
	return c.ok(nil)
}

func (c *conn) redirectID() int64 {
	if c.tracking.tracker == nil {
		return -1
	}
	return int64(c.redirect.client.Load())
}

func (c *conn) clientTrackingInfo(*fsm.Command) error {
	t, w := &c.tracking, c.reply
	w.Map(3)
	w.BulkString("flags")
	start, count := w.Mark(), 0
	for _, flag := range []struct {
		name string
		set  bool
	}{
		{"on", t.tracker != nil}, {"off", t.tracker == nil}, {"bcast", len(t.prefixes) > 0},
		{"optin", t.optIn}, {"caching-yes", t.optIn && t.caching}, {"optout", t.optOut}, {"caching-no", t.optOut && t.caching},
		{"noloop", t.noLoop}, {"broken_redirect", c.redirect.broken.Load()},
	} {
		if flag.set {
			w.BulkString(flag.name)
			count++
		}
	}
	w.Wrap(start, (*resp.Writer).Set, count)
	w.BulkString("redirect")
	w.Int(c.redirectID())
	w.BulkString("prefixes")
	writeStrings(w, t.prefixes)
	return nil
}
