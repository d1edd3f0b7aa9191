package command

import (
	"cmp"
	"fmt"
	"strings"
)

// maxNameLength is above the length of every "container|subcommand".
const maxNameLength = 48

// Table is the list of all commands. It never changes once made.
type Table struct {
	all []*Spec
	// index is an open-addressed hash table of the commands that are not
	// subcommands. Every command is looked up on every replica, and hashing
	// while folding case takes half the time of a map.
	index [2048]*Spec
}

// NewTable builds the table.
func NewTable() *Table {
	t := new(Table)
	for _, g := range rowGroups() {
		for i := range g.rows {
			spec := &g.rows[i]
			spec.ID, t.all = len(t.all), append(t.all, spec)
			if strings.Contains(spec.Name, "|") {
				continue
			}
			spec.Group = cmp.Or(spec.Group, g.group)
			place := t.place([]byte(spec.Name))
			if *place != nil {
				panic("command: two rows for " + spec.Name)
			}
			*place = spec
		}
	}
	for _, spec := range t.all {
		if name, _, isSub := strings.Cut(spec.Name, "|"); isSub {
			if t.Named(spec.Name) != nil {
				panic("command: two rows for " + spec.Name)
			}
			container := t.Named(name)
			container.Subcommands = append(container.Subcommands, spec)
			spec.Container, spec.Group = container, cmp.Or(spec.Group, container.Group)
		}
	}
	for _, spec := range t.all {
		spec.complete()
	}
	return t
}

// complete fills in what follows from the rest of a row.
func (s *Spec) complete() {
	for _, r := range s.KeyAt {
		if r.Counted {
			s.Flags |= MovableKeys
		}
	}
	if s.FindKeys != nil {
		s.Flags |= MovableKeys
	}
	if s.Container != nil {
		s.ACL |= s.Container.ACL & ACLConnection
	}
	// SORT and WAIT are listed with the keys, but are not in their category.
	if len(s.Subcommands) == 0 && !s.Is(HiddenKeys) && s.ACL&ACLConnection == 0 {
		s.ACL |= s.Group.category()
	}
	for flag, category := range map[Flag]Category{
		Write: ACLWrite, Admin: ACLAdmin | ACLDangerous, PubSub: ACLPubSub, Fast: ACLFast, Blocking: ACLBlocking,
	} {
		if s.Is(flag) {
			s.ACL |= category
		}
	}
	if s.Is(ReadOnly) && s.Group != GroupScripting {
		s.ACL |= ACLRead
	}
	if !s.Is(Fast) {
		s.ACL |= ACLSlow
	}
}

func (g Group) category() Category {
	return map[Group]Category{
		GroupGeneric: ACLKeyspace, GroupString: ACLString, GroupBitmap: ACLBitmap, GroupHash: ACLHash,
		GroupSet: ACLSet, GroupList: ACLList, GroupSortedSet: ACLSortedSet, GroupGeo: ACLGeo,
		GroupStream: ACLStream, GroupHyperLogLog: ACLHyperLogLog, GroupConnection: ACLConnection,
		GroupTransactions: ACLTransaction, GroupScripting: ACLScripting,
	}[g]
}

// place returns where the index holds the command called name, or would.
func (t *Table) place(name []byte) **Spec {
	var hash uint
	for _, c := range name {
		hash = hash*37 + uint(c|0x20)
	}
	for ; ; hash++ {
		place := &t.index[hash%uint(len(t.index))]
		if *place == nil || is(name, (*place).Name) {
			return place
		}
	}
}

// All returns every row, subcommands included, in order of ID. The caller must
// not change them.
func (t *Table) All() []*Spec { return t.all }

// Named returns the row with a name such as "get" or "object|encoding", in any
// case, or nil.
func (t *Table) Named(name string) *Spec {
	container, sub, isSub := strings.Cut(name, "|")
	spec := *t.place([]byte(container))
	if spec == nil || !isSub {
		return spec
	}
	return spec.subcommand([]byte(sub))
}

func (s *Spec) subcommand(name []byte) *Spec {
	for _, sub := range s.Subcommands {
		if is(name, sub.Name[len(s.Name)+1:]) {
			return sub
		}
	}
	return nil
}

// Lookup returns the row for args, which must not be empty. Its errors are
// Redis's replies to an unknown command and to a wrong number of arguments;
// with the second it returns the row too.
func (t *Table) Lookup(args [][]byte) (*Spec, error) {
	var spec *Spec
	if len(args[0]) <= maxNameLength {
		spec = *t.place(args[0])
	}
	if spec == nil {
		return nil, errUnknownCommand(args)
	}
	if len(spec.Subcommands) > 0 && len(args) > 1 {
		container := spec
		if spec = container.subcommand(args[1]); spec == nil {
			return nil, errorf("ERR unknown subcommand '%s'. Try %s HELP.", quoted(args[1], maxQuoted), strings.ToUpper(container.Name))
		}
	}
	if len(args) != spec.Arity && (spec.Arity > 0 || len(args) < -spec.Arity) {
		return spec, spec.ArityError()
	}
	return spec, nil
}

// ArityError returns Redis's reply to a wrong number of arguments.
func (s *Spec) ArityError() error {
	return errorf("ERR wrong number of arguments for '%s' command", s.Name)
}

// maxQuoted is how much of a client's text an error repeats.
const maxQuoted = 128

func errUnknownCommand(args [][]byte) error {
	var rest []byte
	for _, arg := range args[1:] {
		if len(rest) >= maxQuoted {
			break
		}
		rest = fmt.Appendf(rest, "'%s' ", quoted(arg, maxQuoted-len(rest)))
	}
	return errorf("ERR unknown command '%s', with args beginning with: %s", quoted(args[0], maxQuoted), rest)
}
