// Package script runs Redis 7.4's Lua scripts and functions.
//
// It knows no commands: a script's calls go to a Host. A script reaches nothing
// else, leaves nothing behind for the next, and cannot outrun its limits.
//
// The text of each error that this package makes is a complete error reply,
// code included, for resp.Writer.Error.
package script

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// Flags are what a script or a function declares about itself. The Host
// enforces them.
type Flags uint8

// The flags.
const (
	NoWrites Flags = 1 << iota
	AllowOOM
	AllowStale
	NoCluster
	AllowCrossSlotKeys
)

// flagNames are in the order of the flags' bits.
var flagNames = [...]string{"no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"}

// Has reports whether flag is set.
func (f Flags) Has(flag Flags) bool { return f&flag != 0 }

func parseFlag(name string) (Flags, bool) {
	bit := slices.Index(flagNames[:], name)
	if bit < 0 {
		return 0, false
	}
	return 1 << bit, true
}

// replyError is an error in the words of a reply.
type replyError string

func (e replyError) Error() string { return string(e) }

func errorf(format string, args ...any) error {
	return replyError("ERR " + fmt.Sprintf(format, args...))
}

// Script is a compiled script. It is immutable, and all Runners may share it.
type Script struct {
	Source string
	// SHA1 is the digest of Source, in lower-case hex.
	SHA1 string
	// Shebang reports whether Source starts with #!. Redis then judges the script
	// by its Flags before it runs, and otherwise each command as it comes.
	Shebang bool
	Flags   Flags

	program *vm.Program
}

// Compile compiles the source of EVAL or SCRIPT LOAD.
func Compile(source string) (*Script, error) {
	s := &Script{Source: source, SHA1: Digest(source), Shebang: strings.HasPrefix(source, "#!")}
	body := source
	if s.Shebang {
		words, rest, ok := cutShebang(source)
		if !ok {
			return nil, errorf("Invalid script shebang")
		}
		if err := s.parseShebang(words); err != nil {
			return nil, err
		}
		body = rest
	}
	program, err := vm.Compile(body, "@user_script")
	if err != nil {
		return nil, errorf("Error compiling script (new function): %v", err)
	}
	s.program = program
	return s, nil
}

// Digest returns the SHA1 by which a source is known, in lower-case hex.
func Digest(source string) string {
	sum := sha1.Sum([]byte(source))
	return hex.EncodeToString(sum[:])
}

// cutShebang splits the first line into words, which are none if its quotes are
// unbalanced. The body keeps the line break, and so its line numbers.
func cutShebang(source string) (words []string, body string, ok bool) {
	end := strings.IndexByte(source, '\n')
	if end < 0 {
		return nil, "", false
	}
	args, balanced := resp.SplitWords([]byte(source[:end]), nil)
	if !balanced {
		args = nil
	}
	for _, arg := range args {
		words = append(words, string(arg))
	}
	return words, source[end:], true
}

func (s *Script) parseShebang(words []string) error {
	if len(words) == 0 {
		return errorf("Invalid engine in script shebang")
	}
	if words[0] != "#!lua" {
		return errorf("Unexpected engine in script shebang: %s", words[0])
	}
	for _, option := range words[1:] {
		names, ok := strings.CutPrefix(option, "flags=")
		if !ok {
			return errorf("Unknown lua shebang option: %s", option)
		}
		if names == "" {
			continue
		}
		for name := range strings.SplitSeq(names, ",") {
			flag, ok := parseFlag(name)
			if !ok {
				return errorf("Unexpected flag in script shebang: %s", name)
			}
			s.Flags |= flag
		}
	}
	return nil
}
