package migrate

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/rdb"
)

// foreign tallies what the cluster cannot hold. It is safe for concurrent use.
type foreign struct {
	skip bool

	mu    sync.Mutex
	kinds map[foreignKind]foreignTally
}

// foreignKind reads as in: 3 "key"s "of the module type ReJSON-RL".
type foreignKind struct{ thing, which string }

type foreignTally struct {
	count   int64
	example string
}

// kindOf reports whether a record is foreign.
func kindOf(r *rdb.Record) (foreignKind, bool) {
	switch {
	case r.Kind == rdb.ForeignRecord && r.Name == nil:
		return foreignKind{"record", "of " + r.What}, true
	case r.Kind == rdb.ForeignRecord:
		return foreignKind{"key", "of " + r.What}, true
	case r.Kind == rdb.KeyRecord && r.DB >= keyspace.Databases:
		return foreignKind{"key", beyondDatabases}, true
	}
	return foreignKind{}, false
}

const beyondDatabases = "in databases above 15"

// add counts one more, of which key is the name, or nil.
func (f *foreign) add(kind foreignKind, key []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.kinds == nil {
		f.kinds = map[foreignKind]foreignTally{}
	}
	tally := f.kinds[kind]
	if tally.count++; tally.example == "" && key != nil {
		tally.example = fmt.Sprintf(" (%.60q)", key)
	}
	f.kinds[kind] = tally
}

func (f *foreign) list() (lines []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for kind, tally := range f.kinds {
		if tally.count > 1 {
			tally.example = strings.Replace(tally.example, "(", "(such as ", 1)
		}
		lines = append(lines, Count(tally.count, kind.thing)+" "+kind.which+tally.example)
	}
	slices.Sort(lines)
	return lines
}

// err names all that has been added, unless it is to be skipped.
func (f *foreign) err() error {
	if f.skip {
		return nil
	}
	if lines := f.list(); len(lines) > 0 {
		return fmt.Errorf("the cluster cannot take %s: add --skip-unsupported to import the rest", strings.Join(lines, ", "))
	}
	return nil
}
