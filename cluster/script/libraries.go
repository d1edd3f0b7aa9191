package script

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/internal/glob"
	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// rebuildTimeLimit is generous because a library that one node accepted must
// load on every node, however busy.
const rebuildTimeLimit = time.Minute

// functionRecord starts a library in a payload of FUNCTION DUMP.
const functionRecord rdb.Type = 0xf5

// Errors of FCALL, which the caller decides on.
var (
	ErrFunctionNotFound error = replyError("ERR Function not found")
	ErrNotReadOnly      error = replyError("ERR Can not execute a script with write flag using *_ro command.")
)

// Sources are the sources of libraries, by their names. They are all that needs
// to be stored. FUNCTION FLUSH leaves none.
type Sources = map[string]string

// Libraries is an immutable set of libraries, with the logic of FUNCTION. The
// zero value is empty. A subcommand that changes the set returns the new
// Sources, which are right only in place of those that the set was built from.
type Libraries struct {
	byName map[string]*Library
	// functions are keyed by their names in lower case.
	functions map[string]*Function
}

// Rebuild returns the set of the given libraries. It loads only those that l lacks.
func (l *Libraries) Rebuild(sources Sources) (*Libraries, error) {
	var libraries []*Library
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		library, source := l.byName[name], sources[name]
		if library == nil || library.Source != source {
			var err error
			if library, err = loadLibrary(source, rebuildTimeLimit); err != nil {
				return nil, err
			}
		}
		libraries = append(libraries, library)
	}
	return index(libraries)
}

func index(libraries []*Library) (*Libraries, error) {
	l := &Libraries{byName: map[string]*Library{}, functions: map[string]*Function{}}
	for _, library := range libraries {
		l.byName[library.Name] = library
		for _, f := range library.Functions {
			key := strings.ToLower(f.Name)
			if l.functions[key] != nil {
				return nil, errorf("Function %s already exists", f.Name)
			}
			l.functions[key] = f
		}
	}
	return l, nil
}

func (l *Libraries) sorted() []*Library {
	return slices.SortedFunc(maps.Values(l.byName), func(a, b *Library) int { return strings.Compare(a.Name, b.Name) })
}

// Sources returns a new map of the set's sources.
func (l *Libraries) Sources() Sources {
	sources := make(Sources, len(l.byName))
	for name, library := range l.byName {
		sources[name] = library.Source
	}
	return sources
}

// with returns the sources after adding libraries, each in place of any of its name.
func (l *Libraries) with(added ...*Library) (Sources, error) {
	kept := maps.Clone(l.byName)
	for _, library := range added {
		delete(kept, library.Name)
	}
	next, err := index(append(slices.Collect(maps.Values(kept)), added...))
	if err != nil {
		return nil, err
	}
	return next.Sources(), nil
}

// Function finds a function by its name in any case, or returns nil.
func (l *Libraries) Function(name []byte) *Function {
	if f := l.functions[string(name)]; f != nil {
		return f
	}
	return l.functions[strings.ToLower(string(name))]
}

// Counts returns the numbers of libraries and of functions.
func (l *Libraries) Counts() (libraries, functions int) { return len(l.byName), len(l.functions) }

func is(arg []byte, word string) bool { return strings.EqualFold(string(arg), word) }

// Load is FUNCTION LOAD, given the one or more arguments after those words.
// Its reply is the name, as a bulk string.
func (l *Libraries) Load(args [][]byte) (sources Sources, name string, err error) {
	options, source := args[:len(args)-1], args[len(args)-1]
	for _, option := range options {
		if !is(option, "replace") {
			return nil, "", errorf("Unknown option given: %s", option)
		}
	}
	if name, _, err = parseLibraryHeader(string(source)); err != nil {
		return nil, "", err
	}
	if len(options) == 0 && l.byName[name] != nil {
		return nil, "", errorf("Library '%s' already exists", name)
	}
	library, err := LoadLibrary(string(source))
	if err != nil {
		return nil, "", err
	}
	sources, err = l.with(library)
	return sources, name, err
}

// Delete is FUNCTION DELETE. Its reply is OK.
func (l *Libraries) Delete(name []byte) (Sources, error) {
	if l.byName[string(name)] == nil {
		return nil, errorf("Library not found")
	}
	sources := l.Sources()
	delete(sources, string(name))
	return sources, nil
}

// Dump is FUNCTION DUMP.
func (l *Libraries) Dump(out *resp.Writer) {
	var body []byte
	for _, library := range l.sorted() {
		body = rdb.AppendString(append(body, byte(functionRecord)), library.Source)
	}
	out.Bulk(rdb.Seal(body, rdb.Redis70))
}

// Restore is FUNCTION RESTORE, given its second word as it was typed and the
// one or more arguments after it. Its reply is OK.
func (l *Libraries) Restore(subcommand []byte, args [][]byte) (Sources, error) {
	policy := []byte("append")
	if len(args) > 2 {
		return nil, errorf("unknown subcommand or wrong number of arguments for '%s'. Try FUNCTION HELP.", subcommand)
	} else if len(args) == 2 {
		policy = args[1]
	}
	if !is(policy, "append") && !is(policy, "replace") && !is(policy, "flush") {
		return nil, errorf("Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")
	}
	restored, err := readDump(args[0])
	if err != nil {
		return nil, err
	}
	if is(policy, "flush") {
		return new(Libraries).with(restored...)
	}
	for _, library := range restored {
		if is(policy, "append") && l.byName[library.Name] != nil {
			return nil, errorf("Library %s already exists", library.Name)
		}
	}
	return l.with(restored...)
}

func readDump(payload []byte) ([]*Library, error) {
	decoder, _, err := rdb.Open(payload)
	if err != nil {
		return nil, errorf("DUMP payload version or checksum are wrong")
	}
	var libraries []*Library
	names := map[string]bool{}
	for record, more := decoder.Next(); more; record, more = decoder.Next() {
		if record != functionRecord {
			return nil, errorf("given type is not a function")
		}
		source := decoder.ReadString(nil)
		if decoder.Err() != nil {
			return nil, errorf("Failed loading library payload")
		}
		library, err := LoadLibrary(string(source))
		if err != nil {
			return nil, err
		}
		if names[library.Name] {
			return nil, errorf("Library '%s' already exists", library.Name)
		}
		names[library.Name] = true
		libraries = append(libraries, library)
	}
	return libraries, nil
}

// List is FUNCTION LIST, given the arguments after those words.
func (l *Libraries) List(args [][]byte, out *resp.Writer) {
	var pattern []byte
	withCode, filtered := false, false
	for i := 0; i < len(args); i++ {
		switch {
		case !withCode && is(args[i], "withcode"):
			withCode = true
		case filtered || !is(args[i], "libraryname"):
			out.Error("ERR Unknown argument " + string(args[i]))
			return
		case i+1 == len(args):
			out.Error("ERR library name argument was not given")
			return
		default:
			i++
			pattern, filtered = []byte(strings.ToLower(string(args[i]))), true
		}
	}
	if err := glob.Check(pattern); err != nil {
		out.Error(err.Error())
		return
	}
	listed := slices.DeleteFunc(l.sorted(), func(library *Library) bool {
		return filtered && !glob.Match(pattern, []byte(strings.ToLower(library.Name)))
	})
	out.Array(len(listed))
	for _, library := range listed {
		library.describe(withCode, out)
	}
}

func (l *Library) describe(withCode bool, out *resp.Writer) {
	if withCode {
		out.Map(4)
	} else {
		out.Map(3)
	}
	bulks(out, "library_name", l.Name, "engine", "LUA", "functions")
	out.Array(len(l.Functions))
	for _, f := range l.Functions {
		f.describe(out)
	}
	if withCode {
		bulks(out, "library_code", l.Source)
	}
}

func (f *Function) describe(out *resp.Writer) {
	out.Map(3)
	bulks(out, "name", f.Name, "description")
	if f.Description == nil {
		out.Null()
	} else {
		out.BulkString(*f.Description)
	}
	out.BulkString("flags")
	mark, count := out.Mark(), 0
	for bit, name := range flagNames {
		if f.Flags.Has(1 << bit) {
			out.Simple(name)
			count++
		}
	}
	out.Wrap(mark, (*resp.Writer).Set, count)
}

func bulks(out *resp.Writer, texts ...string) {
	for _, text := range texts {
		out.BulkString(text)
	}
}

// Running describes a function that is running.
type Running struct {
	Name string
	// Command is the FCALL, with all its arguments.
	Command  [][]byte
	Duration time.Duration
}

// Stats is FUNCTION STATS. running is nil if no function runs.
func (l *Libraries) Stats(running *Running, out *resp.Writer) {
	out.Map(2)
	out.BulkString("running_script")
	if running == nil {
		out.Null()
	} else {
		out.Map(3)
		bulks(out, "name", running.Name, "command")
		out.Array(len(running.Command))
		for _, arg := range running.Command {
			out.Bulk(arg)
		}
		out.BulkString("duration_ms")
		out.Int(running.Duration.Milliseconds())
	}
	libraries, functions := l.Counts()
	out.BulkString("engines")
	out.Map(1)
	out.BulkString("LUA")
	out.Map(2)
	out.BulkString("libraries_count")
	out.Count(libraries)
	out.BulkString("functions_count")
	out.Count(functions)
}
