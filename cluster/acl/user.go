// Package acl holds Redis 7.4's access rules: users, their passwords, and the
// commands, keys and channels that each may use. It does no I/O.
//
// The text of each error that it makes is a complete error reply, code
// included, and never holds a password.
package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// DefaultName is the user as whom a connection starts.
const DefaultName = "default"

// Limits of one user. Adding a rule takes time in proportion to those before it.
const (
	MaxNameBytes = 1 << 10
	MaxUserBytes = 256 << 10 // of its rules as text
	MaxSelectors = 256
)

func errorf(format string, args ...any) error { return command.Error(fmt.Sprintf(format, args...)) }

// Why a rule is refused.
const (
	errSyntax       command.Error = "Syntax error"
	errUnknownName  command.Error = "Unknown command or category name in ACL"
	errAfterAllKeys command.Error = "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and " +
		"does not have any effect. Try 'resetkeys' to start with an empty list of patterns"
	errAfterAllChannels command.Error = "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and " +
		"does not have any effect. Try 'resetchannels' to start with an empty list of channels"
	errSubcommandArg  command.Error = "Allowing first-arg of a subcommand is not supported"
	errNoSuchPassword command.Error = "The password you are trying to remove from the user does not exist"
	errBadDigest      command.Error = "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters"
)

// digest is a password's SHA-256, in lower-case hex.
type digest string

func digestOf(password string) digest {
	sum := sha256.Sum256([]byte(password))
	return digest(hex.EncodeToString(sum[:]))
}

// User is a name with its passwords and permissions. It never changes.
type User struct {
	table *command.Table
	name  string

	enabled, noPassword bool
	// skipSanitize is only shown: RESTORE checks every payload in full.
	skipSanitize bool
	passwords    []digest
	// selectors start with the one that rules outside parentheses change.
	selectors []selector

	unrestricted bool
	permissions  string
}

// NewUser returns a user as ACL SETUSER first makes it: off, and allowed
// nothing. The default user starts on, with no password, and allowed everything.
func NewUser(table *command.Table, name string) (*User, error) {
	if hasSpace(name) {
		return nil, errorf("ERR Usernames can't contain spaces or null characters")
	}
	if len(name) > MaxNameBytes {
		return nil, errorf("ERR a user's name is limited to %d bytes", MaxNameBytes)
	}
	open := name == DefaultName
	u := &User{table: table, name: name, enabled: open, noPassword: open}
	u.selectors = []selector{{allKeys: open, allChannels: open, fromAll: open}}
	return u.seal(), nil
}

// Name returns the user's name.
func (u *User) Name() string { return u.name }

// Open reports whether the user may log in with any password, or with none.
func (u *User) Open() bool { return u.enabled && u.noPassword }

// NeedsNoPassword reports whether the user has the nopass flag.
func (u *User) NeedsNoPassword() bool { return u.noPassword }

// Accepts reports whether the user may log in with password. Its time does not
// depend on how near a guess is.
func (u *User) Accepts(password []byte) bool {
	guess, matches := []byte(digestOf(string(password))), 0
	for _, known := range u.passwords {
		matches |= subtle.ConstantTimeCompare(guess, []byte(known))
	}
	return u.enabled && (u.noPassword || matches == 1)
}

// With returns the user as the arguments of ACL SETUSER would leave it.
func (u *User) With(args [][]byte) (*User, error) {
	rules, err := joinSelectors(args)
	if err != nil {
		return nil, err
	}
	next := u.clone()
	for _, rule := range rules {
		if err := next.apply(rule); err != nil {
			if strings.IndexByte("<>", rule[0]) >= 0 {
				rule = rule[:1] + "(redacted)"
			}
			return nil, errorf("ERR Error in ACL SETUSER modifier '%s': %v", untilZero(rule), err)
		}
	}
	if len(next.selectors) > 1+MaxSelectors {
		return nil, errorf("ERR a user is limited to %d selectors", MaxSelectors)
	}
	if len(next.seal().Encode()) > MaxUserBytes {
		return nil, errTooLarge()
	}
	return next, nil
}

func errTooLarge() error { return errorf("ERR a user's rules are limited to %d bytes", MaxUserBytes) }

func untilZero(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}

// joinSelectors makes one rule of each selector that spans several arguments,
// and drops empty ones.
func joinSelectors(args [][]byte) (rules []string, err error) {
	var open []string
	size := 0
	for _, arg := range args {
		if size += len(arg) + 1; size > MaxUserBytes {
			return nil, errTooLarge()
		}
		switch word := string(arg); {
		case open == nil && word == "":
		case open == nil && word[0] != '(':
			rules = append(rules, word)
		case strings.HasSuffix(word, ")"):
			rules, open = append(rules, strings.Join(append(open, word), " ")), nil
		default:
			open = append(open, word)
		}
	}
	if open != nil {
		return nil, errorf("ERR Unmatched parenthesis in acl selector starting at '%s'.", untilZero(open[0]))
	}
	return rules, nil
}

func (u *User) clone() *User {
	next := *u
	next.passwords, next.selectors = slices.Clone(u.passwords), slices.Clone(u.selectors)
	next.selectors[0] = u.selectors[0].clone()
	return &next
}

// seal derives what Check needs, and ends the changes to a new user.
func (u *User) seal() *User {
	lines := []string{u.name}
	for i := range u.selectors {
		u.selectors[i].compile(u.table)
		lines = append(lines, u.selectors[i].encode())
	}
	u.permissions = strings.Join(lines, "\n")
	u.unrestricted = slices.ContainsFunc(u.selectors, func(s selector) bool {
		return s.allKeys && s.allChannels && !slices.Contains(s.allowed, false)
	})
	return u
}

func (u *User) apply(rule string) error {
	switch lower := lowerASCII(rule); {
	case lower == "on" || lower == "off":
		u.enabled = lower == "on"
	case lower == "sanitize-payload" || lower == "skip-sanitize-payload":
		u.skipSanitize = lower != "sanitize-payload"
	case lower == "nopass" || lower == "resetpass":
		u.noPassword, u.passwords = lower == "nopass", nil
	case lower == "clearselectors":
		u.selectors = u.selectors[:1]
	case lower == "reset":
		*u = User{table: u.table, name: u.name, selectors: make([]selector, 1)}
	case strings.IndexByte("><#!", rule[0]) >= 0:
		return u.changePasswords(rule[0], rule[1:])
	case rule[0] == '(':
		return u.addSelector(rule[1 : len(rule)-1])
	default:
		return u.selectors[0].apply(u.table, rule)
	}
	return nil
}

func (u *User) changePasswords(action byte, text string) error {
	password := digest(text)
	if action == '>' || action == '<' {
		password = digestOf(text)
	} else if len(text) != 2*sha256.Size || strings.Trim(text, "0123456789abcdef") != "" {
		return errBadDigest
	}
	switch at := slices.Index(u.passwords, password); {
	case action == '>' || action == '#':
		if u.noPassword = false; at < 0 {
			u.passwords = append(u.passwords, password)
		}
	case at < 0:
		return errNoSuchPassword
	default:
		u.passwords = slices.Delete(u.passwords, at, at+1)
	}
	return nil
}

func (u *User) addSelector(text string) error {
	rules, balanced := resp.SplitWords([]byte(text), nil)
	if !balanced {
		return errSyntax
	}
	var s selector
	for _, rule := range rules {
		if len(rule) == 0 {
			return errSyntax
		}
		if err := s.apply(u.table, string(rule)); err != nil {
			return err
		}
	}
	u.selectors = append(u.selectors, s)
	return nil
}

func (u *User) flags() []string {
	flags := []string{"off"}
	if u.enabled {
		flags[0] = "on"
	}
	if u.noPassword {
		flags = append(flags, "nopass")
	}
	if u.skipSanitize {
		return append(flags, "skip-sanitize-payload")
	}
	return append(flags, "sanitize-payload")
}

// login returns the rules that concern logging in.
func (u *User) login() string {
	words := u.flags()
	for _, password := range u.passwords {
		words = append(words, "#"+string(password))
	}
	return strings.Join(words, " ")
}

// String returns the user's line in ACL LIST.
func (u *User) String() string {
	words := []string{"user", u.name, u.login(), u.selectors[0].String()}
	for _, s := range u.selectors[1:] {
		words = append(words, "("+s.String()+")")
	}
	return strings.Join(words, " ")
}

// Reply writes the reply to ACL GETUSER.
func (u *User) Reply(w *resp.Writer) {
	w.Map(6)
	w.BulkString("flags")
	w.Set(len(u.flags()))
	for _, flag := range u.flags() {
		w.BulkString(flag)
	}
	w.BulkString("passwords")
	w.Array(len(u.passwords))
	for _, password := range u.passwords {
		w.BulkString(string(password))
	}
	u.selectors[0].replyFields(w)
	w.BulkString("selectors")
	w.Array(len(u.selectors) - 1)
	for _, s := range u.selectors[1:] {
		w.Map(3)
		s.replyFields(w)
	}
}

func (s *selector) replyFields(w *resp.Writer) {
	w.BulkString("commands")
	w.BulkString(strings.Join(s.describeCommands(), " "))
	w.BulkString("keys")
	w.BulkString(strings.Join(s.describeKeys(), " "))
	w.BulkString("channels")
	w.BulkString(strings.Join(s.describeChannels(), " "))
}

// Encode returns the user as text: a line about logging in, and Permissions.
// ACL LIST's form will not do, since a pattern may hold quotes and parentheses.
func (u *User) Encode() []byte { return []byte(u.login() + "\n" + u.permissions) }

// Permissions returns the user's name and a line for each selector. It is all
// that Check needs, and holds no password.
func (u *User) Permissions() string { return u.permissions }

var errDamaged = errors.New("ERR a stored user is damaged")

// Decode reads what Encode wrote.
func Decode(table *command.Table, text []byte) (*User, error) {
	login, permissions, _ := strings.Cut(string(text), "\n")
	u, err := DecodePermissions(table, permissions)
	if err != nil {
		return nil, err
	}
	for rule := range strings.SplitSeq(login, " ") {
		if rule == "" || strings.IndexByte("#nos", rule[0]) < 0 || u.apply(rule) != nil {
			return nil, errDamaged
		}
	}
	return u.seal(), nil
}

// DecodePermissions reads what Permissions returned. The user cannot log in.
func DecodePermissions(table *command.Table, text string) (*User, error) {
	lines := strings.Split(text, "\n")
	if len(lines) < 2 {
		return nil, errDamaged
	}
	u := &User{table: table, name: lines[0], selectors: make([]selector, len(lines)-1)}
	for i, line := range lines[1:] {
		for rule := range strings.SplitSeq(line, " ") {
			if rule == "" || u.selectors[i].apply(nil, rule) != nil {
				return nil, errDamaged
			}
		}
	}
	return u.seal(), nil
}
