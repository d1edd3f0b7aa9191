package acl

import (
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/fsm/command"
)

// access is what a pattern grants, or what a command needs, of a key.
type access uint8

const (
	read access = 1 << iota
	write
)

type keyPattern struct {
	glob   []byte
	access access
}

func (p keyPattern) String() string {
	return [...]string{read: "%R~", write: "%W~", read | write: "~"}[p.access] + string(p.glob)
}

// selector is one set of permissions. A command is allowed if a single selector
// allows its name, all of its keys and all of its channels.
type selector struct {
	allKeys, allChannels bool
	keys                 []keyPattern
	channels             [][]byte

	// fromAll says whether commandRules start from every command or from none.
	fromAll bool
	// commandRules are such as "+get" and "-@admin", in lower case and in order.
	commandRules []string

	// compile derives these from the rules. Both are by command.Spec.ID.
	allowed   []bool
	firstArgs map[int][]string
}

func (s selector) clone() selector {
	s.keys, s.channels, s.commandRules = slices.Clone(s.keys), slices.Clone(s.channels), slices.Clone(s.commandRules)
	return s
}

// apply takes in one rule, which is not empty. With a nil table it takes the
// names of commands on trust.
func (s *selector) apply(table *command.Table, rule string) error {
	switch lowerASCII(rule) {
	case "allkeys", "~*":
		s.allKeys, s.keys = true, nil
	case "resetkeys":
		s.allKeys, s.keys = false, nil
	case "allchannels", "&*":
		s.allChannels, s.channels = true, nil
	case "resetchannels":
		s.allChannels, s.channels = false, nil
	case "allcommands", "+@all":
		s.fromAll, s.commandRules = true, nil
	case "nocommands", "-@all":
		s.fromAll, s.commandRules = false, nil
	default:
		switch rule[0] {
		case '~', '%':
			return s.addKeys(rule)
		case '&':
			return s.addChannels(rule[1:])
		case '+', '-':
			return s.addCommands(table, lowerASCII(rule))
		}
		return errSyntax
	}
	return nil
}

func (s *selector) addKeys(rule string) error {
	if s.allKeys {
		return errAfterAllKeys
	}
	prefix, glob, _ := strings.Cut(rule, "~")
	var granted access
	switch lowerASCII(prefix) {
	case "", "%rw", "%wr":
		granted = read | write
	case "%r":
		granted = read
	case "%w":
		granted = write
	}
	if granted == 0 || hasSpace(glob) {
		return errSyntax
	}
	if at := slices.IndexFunc(s.keys, func(p keyPattern) bool { return string(p.glob) == glob }); at >= 0 {
		s.keys[at].access |= granted
	} else {
		s.keys = append(s.keys, keyPattern{[]byte(glob), granted})
	}
	return nil
}

func (s *selector) addChannels(glob string) error {
	switch {
	case s.allChannels:
		return errAfterAllChannels
	case hasSpace(glob):
		return errSyntax
	case !slices.ContainsFunc(s.channels, func(known []byte) bool { return string(known) == glob }):
		s.channels = append(s.channels, []byte(glob))
	}
	return nil
}

// addCommands appends a rule, and drops the earlier ones that it overrides by name.
func (s *selector) addCommands(table *command.Table, rule string) error {
	if table != nil {
		if err := checkCommandRule(table, rule); err != nil {
			return err
		}
	}
	name := rule[1:]
	s.commandRules = append(slices.DeleteFunc(s.commandRules, func(earlier string) bool {
		rest, starts := strings.CutPrefix(earlier[1:], name)
		return starts && (rest == "" || rest[0] == '|')
	}), rule)
	return nil
}

func checkCommandRule(table *command.Table, rule string) error {
	name := rule[1:]
	if category, ok := strings.CutPrefix(name, "@"); ok && command.CategoryNamed(category) != 0 || table.Named(name) != nil {
		return nil
	}
	bar := strings.LastIndexByte(name, '|')
	if bar < 0 || rule[0] == '-' {
		return errUnknownName
	}
	// What is left is "+select|0": a command, allowed with one first argument.
	switch spec, firstArg := table.Named(name[:bar]), name[bar+1:]; {
	case spec == nil:
		return errUnknownName
	case strings.Contains(spec.Name, "|"):
		return errSubcommandArg
	case firstArg == "":
		return errSyntax
	case len(spec.Subcommands) > 0:
		return errUnknownName
	case hasSpace(firstArg):
		return errSyntax
	}
	return nil
}

// compile plays the command rules. One that names no command of this build,
// because another build stored it, has no effect.
func (s *selector) compile(table *command.Table) {
	s.allowed, s.firstArgs = slices.Repeat([]bool{s.fromAll}, len(table.All())), map[int][]string{}
	for _, rule := range s.commandRules {
		allow, name := rule[0] == '+', rule[1:]
		if categoryName, ok := strings.CutPrefix(name, "@"); ok {
			for _, spec := range InCategory(table, command.CategoryNamed(categoryName)) {
				s.set(spec, allow)
			}
		} else if spec := table.Named(name); spec != nil {
			s.set(spec, allow)
		} else if name, firstArg, _ := strings.Cut(name, "|"); allow && table.Named(name) != nil {
			id := table.Named(name).ID
			s.firstArgs[id] = append(s.firstArgs[id], firstArg)
		}
	}
}

func (s *selector) set(spec *command.Spec, allow bool) {
	s.allowed[spec.ID] = allow
	delete(s.firstArgs, spec.ID)
	for _, sub := range spec.Subcommands {
		s.allowed[sub.ID] = allow
	}
}

// InCategory lists the commands and subcommands of a category.
func InCategory(table *command.Table, category command.Category) []*command.Spec {
	return slices.DeleteFunc(slices.Clone(table.All()), func(spec *command.Spec) bool { return spec.ACL&category == 0 })
}

func (s *selector) describeKeys() []string {
	if s.allKeys {
		return []string{"~*"}
	}
	words := make([]string, len(s.keys))
	for i, pattern := range s.keys {
		words[i] = pattern.String()
	}
	return words
}

func (s *selector) describeChannels() []string {
	if s.allChannels {
		return []string{"&*"}
	}
	words := make([]string, len(s.channels))
	for i, glob := range s.channels {
		words[i] = "&" + string(glob)
	}
	return words
}

func (s *selector) describeCommands() []string {
	if s.fromAll {
		return append([]string{"+@all"}, s.commandRules...)
	}
	return append([]string{"-@all"}, s.commandRules...)
}

// String returns the rules as ACL LIST shows them.
func (s *selector) String() string {
	words := s.describeKeys()
	if !s.allChannels {
		words = append(words, "resetchannels")
	}
	return strings.Join(slices.Concat(words, s.describeChannels(), s.describeCommands()), " ")
}

// encode is String, but keeps a pattern of * apart from allkeys. Other patterns
// may stand beside the first, and only the second covers the empty key.
func (s *selector) encode() string {
	if s.allKeys {
		return s.String()
	}
	return strings.ReplaceAll(" "+s.String(), " ~", " %RW~")[1:]
}

// hasSpace reports whether text would not stay one word of a description.
func hasSpace(text string) bool { return strings.ContainsAny(text, " \t\r\n\v\f\x00") }

// lowerASCII leaves all other bytes alone, as Redis does.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		lower[i] = lowerByte(c)
	}
	return string(lower)
}

func lowerByte(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
