package command

import (
	"bytes"
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/internal/glob"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// Describe answers COMMAND and its subcommands. spec is what Lookup gave for
// args. If it returns an error, it has written nothing.
func (t *Table) Describe(spec *Spec, args [][]byte, w *resp.Writer) error {
	switch spec.Name {
	case "command":
		writeInfos(w, t.chosen(nil))
	case "command|count":
		w.Count(len(t.chosen(nil)))
	case "command|info":
		writeInfos(w, t.chosen(args[2:]))
	case "command|docs":
		writeDocs(w, slices.DeleteFunc(t.chosen(args[2:]), func(s *Spec) bool { return s == nil }))
	case "command|list":
		return t.writeNames(w, args[2:])
	case "command|getkeys":
		return t.writeKeys(w, args[2:], false)
	case "command|getkeysandflags":
		return t.writeKeys(w, args[2:], true)
	default:
		spec.WriteHelp(w)
	}
	return nil
}

// chosen returns the row of each name, or nil for an unknown one. Without names
// it returns all rows but those of subcommands.
func (t *Table) chosen(names [][]byte) (specs []*Spec) {
	if len(names) == 0 {
		return slices.DeleteFunc(slices.Clone(t.all), func(s *Spec) bool { return s.Container != nil })
	}
	for _, name := range names {
		specs = append(specs, t.Named(string(name)))
	}
	return specs
}

// names returns the names of the flags that Redis has too.
func (f Flag) names() (names []string) {
	const all = "write readonly denyoom admin pubsub noscript blocking loading stale " +
		"skip_monitor skip_slowlog fast no_auth no_mandatory_keys no_multi movablekeys allow_busy"
	for bit, name := range strings.Fields(all) {
		if f>>bit&1 != 0 {
			names = append(names, name)
		}
	}
	return names
}

// tags returns the names of the categories, each behind an @.
func (c Category) tags() (tags []string) {
	for name := range c.Names() {
		tags = append(tags, "@"+name)
	}
	return tags
}

// names returns the flags of a key specification in Redis.
func (m KeyMode) names() []string {
	return strings.Fields([...]string{
		KeyInspect: "RO", KeyRead: "RO access", KeyWrite: "RW update",
		KeyReadWrite: "RW access update", KeyOverwrite: "OW update", KeyRemove: "RM delete",
	}[m])
}

func writeStatusSet(w *resp.Writer, names []string) {
	w.Set(len(names))
	for _, name := range names {
		w.Simple(name)
	}
}

func writeInfos(w *resp.Writer, specs []*Spec) {
	w.Array(len(specs))
	for _, s := range specs {
		if s == nil {
			w.Null()
		} else {
			s.writeInfo(w)
		}
	}
}

func (s *Spec) writeInfo(w *resp.Writer) {
	w.Array(10)
	w.BulkString(s.Name)
	w.Count(s.Arity)
	writeStatusSet(w, s.Flags.names())
	fixed := s.fixedKeys()
	w.Count(fixed.First)
	w.Count(fixed.Last)
	w.Count(fixed.Step)
	writeStatusSet(w, s.ACL.tags())
	// Tips tell a client how to spread a command over nodes, which any node does itself.
	w.Set(0)
	s.writeKeySpecs(w)
	if len(s.Subcommands) == 0 {
		w.Set(0)
	} else {
		writeInfos(w, s.Subcommands)
	}
}

// fixedKeys joins the ranges that follow one another from the first, for
// clients that know only one range.
func (s *Spec) fixedKeys() KeyRange {
	joined := s.ChannelsAt
	for _, r := range s.KeyAt {
		switch {
		case r.Counted:
		case joined.First == 0:
			joined = r
		case r.First == joined.Last+1:
			joined.Last = r.Last
		}
	}
	return joined
}

func (s *Spec) writeKeySpecs(w *resp.Writer) {
	if s.FindKeys == nil {
		w.Set(len(s.KeyAt))
	} else {
		w.Set(len(s.KeyAt) + 1)
	}
	for _, r := range s.KeyAt {
		flags := r.Mode.names()
		if r.Vary != nil {
			flags = append(flags, "variable_flags")
		}
		switch {
		case r.Counted:
			writeKeySpec(w, flags, keySearch{"index", "index", []int{r.First - 1}},
				keySearch{"keynum", "keynumidx firstkey keystep", []int{0, 1, r.Step}})
		case r.Last >= 0:
			r.Last -= r.First
			fallthrough
		default:
			writeKeySpec(w, flags, keySearch{"index", "index", []int{r.First}},
				keySearch{"range", "lastkey keystep limit", []int{r.Last, r.Step, 0}})
		}
	}
	if s.FindKeys != nil {
		// This sends a client to COMMAND GETKEYS.
		mode := KeyRead
		if s.Is(Write) {
			mode = KeyReadWrite
		}
		writeKeySpec(w, mode.names(), keySearch{kind: "unknown"}, keySearch{kind: "unknown"})
	}
}

// keySearch is half of a key specification. Each word of names has a value.
type keySearch struct {
	kind, names string
	values      []int
}

func writeKeySpec(w *resp.Writer, flags []string, begin, find keySearch) {
	w.Map(3)
	w.BulkString("flags")
	writeStatusSet(w, flags)
	begin.write(w, "begin_search")
	find.write(w, "find_keys")
}

func (k keySearch) write(w *resp.Writer, label string) {
	w.BulkString(label)
	w.Map(2)
	w.BulkString("type")
	w.BulkString(k.kind)
	w.BulkString("spec")
	w.Map(len(k.values))
	for i, name := range strings.Fields(k.names) {
		w.BulkString(name)
		w.Count(k.values[i])
	}
}

func writeDocs(w *resp.Writer, specs []*Spec) {
	w.Map(len(specs))
	for _, s := range specs {
		w.BulkString(s.Name)
		w.Map(2 + min(len(s.Subcommands), 1))
		w.BulkString("summary")
		w.BulkString(s.Summary)
		w.BulkString("group")
		w.BulkString(string(s.Group))
		if len(s.Subcommands) > 0 {
			w.BulkString("subcommands")
			writeDocs(w, s.Subcommands)
		}
	}
}

// parseNameFilter reads the options of COMMAND LIST.
func parseNameFilter(args [][]byte) (func(*Spec) bool, error) {
	if len(args) == 0 {
		return func(*Spec) bool { return true }, nil
	}
	if len(args) != 3 || !is(args[0], "filterby") {
		return nil, errSyntax
	}
	switch wanted := bytes.ToLower(args[2]); {
	case is(args[1], "module"):
		return func(*Spec) bool { return false }, nil
	case is(args[1], "aclcat"):
		category := CategoryNamed(string(wanted))
		return func(s *Spec) bool { return s.ACL&category != 0 }, nil
	case is(args[1], "pattern"):
		return func(s *Spec) bool { return glob.Match(wanted, []byte(s.Name)) }, glob.Check(wanted)
	default:
		return nil, errSyntax
	}
}

func (t *Table) writeNames(w *resp.Writer, options [][]byte) error {
	wanted, err := parseNameFilter(options)
	if err != nil {
		return err
	}
	start, n := w.Mark(), 0
	for _, s := range t.all {
		if wanted(s) {
			w.BulkString(s.Name)
			n++
		}
	}
	w.Wrap(start, (*resp.Writer).Array, n)
	return nil
}

func (t *Table) writeKeys(w *resp.Writer, args [][]byte, withFlags bool) error {
	spec, err := t.Lookup(args)
	switch {
	case spec == nil:
		return Error("ERR Invalid command specified")
	case len(spec.KeyAt) == 0 && spec.FindKeys == nil:
		return Error("ERR The command has no key arguments")
	case err != nil:
		return Error("ERR Invalid number of arguments specified for command")
	}
	keys := spec.Keys(args, nil)
	if len(keys) == 0 && !spec.Is(NoMandatoryKeys) {
		return Error("ERR Invalid arguments specified for command")
	}
	w.Array(len(keys))
	for _, key := range keys {
		if withFlags {
			w.Array(2)
		}
		w.Bulk(args[key.Index])
		if withFlags {
			writeStatusSet(w, key.Mode.names())
		}
	}
	return nil
}
