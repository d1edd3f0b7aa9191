package acl

import (
	"bytes"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/glob"
)

// Reason says what was denied. Among a user's selectors, the one that got
// furthest, and so has the highest reason, explains the denial.
type Reason uint8

// The reasons.
const (
	DeniedCommand Reason = iota
	DeniedKey
	DeniedChannel
	DeniedLogin
	// deniedSortPattern is SORT's BY or GET for a user who may not read every key.
	deniedSortPattern
)

// Denial is a refusal to run a command, or to log a user in.
type Denial struct {
	Reason Reason
	User   string
	// Object is the name of the command, the key or the channel.
	Object string
}

// Logged reports whether the denial belongs in ACL LOG. Redis treats the
// others as errors of the command itself.
func (d *Denial) Logged() bool { return d.Reason != deniedSortPattern }

// Error returns the reply to the command, which names no key or channel.
func (d *Denial) Error() string {
	switch d.Reason {
	case DeniedLogin:
		return "WRONGPASS invalid username-password pair or user is disabled."
	case deniedSortPattern:
		return "ERR " + d.Object + " option of SORT denied due to insufficient ACL permissions."
	default:
		return "NOPERM " + d.Brief()
	}
}

// Brief says what was denied, without a code and without naming a key or channel.
func (d *Denial) Brief() string {
	if d.Reason == DeniedCommand {
		return d.Explain()
	}
	return "No permissions to access a " + d.Reason.String()
}

// Explain says what was denied, as ACL DRYRUN does.
func (d *Denial) Explain() string {
	verb := "access"
	if d.Reason == DeniedCommand {
		verb = "run"
	}
	return "User " + d.User + " has no permissions to " + verb + " the '" + d.Object + "' " + d.Reason.String()
}

// String returns the reason's name in ACL LOG.
func (r Reason) String() string { return [...]string{"command", "key", "channel", "auth", "sort"}[r] }

// Unrestricted reports whether Check allows the user everything.
func (u *User) Unrestricted() bool { return u.unrestricted }

// Checker checks commands, and allocates only for a denial. The zero value is
// ready. It is for one goroutine at a time.
type Checker struct {
	keys []command.KeyPos
}

// Check returns nil if the user may run a command, whose arity must be right.
func (c *Checker) Check(u *User, spec *command.Spec, args [][]byte) *Denial {
	if u.unrestricted {
		return nil
	}
	return c.check(u, spec, args)
}

// maxKeptKeys bounds what a Checker holds on to after a command with many keys.
const maxKeptKeys = 1024

func (c *Checker) check(u *User, spec *command.Spec, args [][]byte) *Denial {
	keys := spec.Keys(args, c.keys[:0])
	if cap(keys) <= maxKeptKeys {
		c.keys = keys
	}
	var sortOption string
	if spec.Is(command.HiddenKeys) {
		sortOption, _ = command.HasSortPatterns(args)
	}
	reason, at := DeniedCommand, 0
	for i := range u.selectors {
		s := &u.selectors[i]
		why, index, ok := s.check(spec, args, keys)
		if ok && (sortOption == "" || s.readsEveryKey()) {
			return nil
		}
		if ok {
			why = deniedSortPattern
		}
		if why > reason || why == reason && index > at {
			reason, at = why, index
		}
	}
	switch reason {
	case DeniedCommand:
		return &Denial{reason, u.name, spec.Name}
	case deniedSortPattern:
		return &Denial{reason, u.name, sortOption}
	default:
		return &Denial{reason, u.name, string(args[at])}
	}
}

// check returns, if it denies a key or a channel, the position of that.
func (s *selector) check(spec *command.Spec, args [][]byte, keys []command.KeyPos) (why Reason, index int, ok bool) {
	if !s.allowsCommand(spec, args) {
		return DeniedCommand, 0, false
	}
	for _, key := range keys {
		if !s.allowsKey(args[key.Index], needs(spec, key.Mode)) {
			return DeniedKey, key.Index, false
		}
	}
	if spec.Is(command.PubSub) {
		channels, patterns := channelsOf(spec, args)
		for i, channel := range channels {
			if !s.allowsChannel(channel, patterns) {
				return DeniedChannel, 1 + i, false
			}
		}
	}
	return 0, 0, true
}

func (s *selector) allowsCommand(spec *command.Spec, args [][]byte) bool {
	if s.allowed[spec.ID] || spec.Is(command.NoAuth) {
		return true
	}
	return len(args) > 1 && slices.ContainsFunc(s.firstArgs[spec.ID], func(lower string) bool {
		return slices.EqualFunc([]byte(lower), args[1], func(a, b byte) bool { return a == lowerByte(b) })
	})
}

func needs(spec *command.Spec, mode command.KeyMode) (needed access) {
	if spec.Name == "xreadgroup" { // it changes the group, but Redis lets readers consume
		return read
	}
	if mode == command.KeyRead || mode == command.KeyReadWrite {
		needed = read
	}
	if mode.Written() {
		needed |= write
	}
	return needed
}

func (s *selector) allowsKey(key []byte, needed access) bool {
	return s.allKeys || slices.ContainsFunc(s.keys, func(p keyPattern) bool {
		return p.access&needed == needed && glob.Match(p.glob, key)
	})
}

func (s *selector) readsEveryKey() bool {
	return s.allKeys || slices.ContainsFunc(s.keys, func(p keyPattern) bool {
		return p.access&read != 0 && string(p.glob) == "*"
	})
}

// channelsOf returns the arguments that a command publishes or subscribes to.
// Anybody may unsubscribe from anything.
func channelsOf(spec *command.Spec, args [][]byte) (channels [][]byte, patterns bool) {
	switch spec.Name {
	case "publish", "spublish":
		return args[1:2], false
	case "subscribe", "ssubscribe":
		return args[1:], false
	case "psubscribe":
		return args[1:], true
	}
	return nil, false
}

// allowsChannel allows a pattern only if the selector has that very pattern.
func (s *selector) allowsChannel(name []byte, isPattern bool) bool {
	return s.allChannels || slices.ContainsFunc(s.channels, func(allowed []byte) bool {
		if isPattern {
			return bytes.Equal(allowed, name)
		}
		return glob.Match(allowed, name)
	})
}

// MayListen reports whether the user may keep a subscription, after its rules
// have changed.
func (u *User) MayListen(name []byte, isPattern bool) bool {
	return slices.ContainsFunc(u.selectors, func(s selector) bool { return s.allowsChannel(name, isPattern) })
}
