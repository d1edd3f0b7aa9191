// Package trace shows commands to an operator, in MONITOR and the slow log,
// without the passwords in them.
package trace

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/clock"
)

const (
	// Channel is the name, in bus.Monitors, to which lines go.
	Channel = "commands"
	// maxLineBytes keeps one huge command from dropping every monitor as too slow.
	maxLineBytes = 4 << 20
)

// Redacted returns a command's arguments, with a placeholder for each that may be secret.
func Redacted(c *fsm.Command) [][]byte {
	var secret func(i int) bool
	after := func(i int, words ...string) bool {
		return i > 0 && slices.ContainsFunc(words, func(word string) bool { return bytes.EqualFold(c.Args[i-1], []byte(word)) })
	}
	switch c.Spec.Name {
	case "auth":
		secret = func(i int) bool { return i > 0 }
	case "hello":
		secret = func(i int) bool { return after(i, "auth") || after(i-1, "auth") }
	case "acl|setuser", "acl|getuser", "acl|deluser":
		secret = func(i int) bool { return i > 1 }
	case "config|set":
		secret = func(i int) bool {
			return after(i, "requirepass", "masterauth", "masteruser", "primaryauth", "primaryuser", "tls-key-file-pass", "tls-client-key-file-pass")
		}
	case "migrate":
		secret = func(i int) bool { return after(i, "auth", "auth2") || after(i-1, "auth2") }
	default:
		return c.Args
	}
	args := slices.Clone(c.Args)
	for i := range args {
		if secret(i) {
			args[i] = []byte("(redacted)")
		}
	}
	return args
}

// Append appends the message that tells monitors of a command, unless it is one
// that they do not see. The source is a client's address, or "lua".
func Append(messages []bus.Message, c *fsm.Command, db int, source string) []bus.Message {
	if c.Spec.Is(command.Admin) {
		return messages
	}
	micros := clock.Now().UnixMicro()
	line := fmt.Appendf(nil, "%d.%06d [%d %s]", micros/1e6, micros%1e6, db, source)
	for _, arg := range Redacted(c) {
		room := max(maxLineBytes-len(line), 0)
		if line = appendQuoted(append(line, ' '), arg[:min(len(arg), room)]); len(arg) >= room {
			line = append(line, "..."...)
			break
		}
	}
	return append(messages, bus.Message{Space: bus.Monitors, Channel: []byte(Channel), Payload: line})
}

// appendQuoted writes text as redis-cli would read it back.
func appendQuoted(dst, text []byte) []byte {
	const escaped, letters, digits = "\\\"\n\r\t\a\b", `\"nrtab`, "0123456789abcdef"
	dst = append(dst, '"')
	for _, b := range text {
		if b >= ' ' && b <= '~' && b != '\\' && b != '"' {
			dst = append(dst, b)
		} else if i := bytes.IndexByte([]byte(escaped), b); i >= 0 {
			dst = append(dst, '\\', letters[i])
		} else {
			dst = append(dst, '\\', 'x', digits[b>>4], digits[b&15])
		}
	}
	return append(dst, '"')
}
