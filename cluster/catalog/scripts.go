package catalog

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/script"
)

const (
	// MaxEvaluated is how many scripts of EVAL stay known by their digest.
	MaxEvaluated = 500
	// The first EVAL of a script waits rememberTimeout for the metadata group, or
	// forgetfulTimeout while that group takes no writes.
	rememberTimeout  = 2 * time.Second
	forgetfulTimeout = 250 * time.Millisecond
	// compiledBytes bounds the sources whose compiled form is kept, each counted
	// as at least leastCompiledBytes.
	compiledBytes      = 16 << 20
	leastCompiledBytes = 4 << 10
	ageBytes           = 8
)

type compiledScripts struct {
	mu       sync.RWMutex
	bySource map[string]*script.Script
	bytes    int
}

// Compile compiles a source, unless it has done so lately.
func (c *Catalog) Compile(source []byte) (*script.Script, error) {
	cache := &c.compiled
	cache.mu.RLock()
	s := cache.bySource[string(source)]
	cache.mu.RUnlock()
	if s != nil {
		return s, nil
	}
	s, err := script.Compile(string(source))
	if err != nil {
		return nil, err
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.bySource == nil || cache.bytes > compiledBytes {
		cache.bySource, cache.bytes = map[string]*script.Script{}, 0
	}
	cache.bySource[s.Source] = s
	cache.bytes += max(len(source), leastCompiledBytes)
	return s, nil
}

// Script returns the script with a digest, given in any case, or nil.
func (c *Catalog) Script(digest []byte) *script.Script {
	view := c.View()
	if s := view.scripts.get(digest); s != nil {
		return s
	}
	source, found := view.source(string(bytes.ToLower(digest)))
	if !found {
		return nil
	}
	s, err := c.Compile(source)
	if err != nil {
		return nil
	}
	view.scripts.put(s)
	return s
}

type scriptsByDigest struct {
	mu      sync.RWMutex
	scripts map[string]*script.Script
}

func (d *scriptsByDigest) get(digest []byte) *script.Script {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.scripts[string(digest)]
}

func (d *scriptsByDigest) put(s *script.Script) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scripts[s.SHA1] = s
}

func (v *View) source(digest string) ([]byte, bool) {
	if source, found := v.state.Table(evaluatedTable).Get(digest); found {
		return source[ageBytes:], true
	}
	return v.state.Table(loadedTable).Get(digest)
}

// ScriptCount returns the number of scripts that are known by their digest.
func (v *View) ScriptCount() int {
	return v.state.Table(loadedTable).Len() + v.state.Table(evaluatedTable).Len()
}

// LoadScript makes a script known to the cluster until the next FlushScripts.
func (c *Catalog) LoadScript(source []byte) (digest string, err error) {
	s, err := c.Compile(source)
	if err != nil {
		return "", err
	}
	if _, loaded := c.View().state.Table(loadedTable).Get(s.SHA1); loaded {
		return s.SHA1, nil
	}
	return s.SHA1, c.Update(meta.Put(loadedTable, s.SHA1, bytes.Clone(source)), meta.Delete(evaluatedTable, s.SHA1))
}

// Remember makes the script of an EVAL known by its digest, in place of the
// oldest such. It waits for a metadata group that is slow, as clients send EVALSHA
// next, even inside MULTI. If that group is down, the script runs all the same.
func (c *Catalog) Remember(source []byte) {
	s, err := c.Compile(source)
	if err != nil {
		return
	}
	_, known := c.View().source(s.SHA1)
	if _, led := c.meta.Group().Leader(); led && !known {
		<-c.remembering.DoChan(s.SHA1, func() (any, error) { return nil, c.remember(s) })
	}
}

func (c *Catalog) remember(s *script.Script) error {
	table := c.View().state.Table(evaluatedTable)
	changes := []meta.Change{meta.Put(evaluatedTable, s.SHA1, append(binary.BigEndian.AppendUint64(nil, table.Version()), s.Source...))}
	for _, digest := range oldest(table, table.Len()+1-MaxEvaluated) {
		changes = append(changes, meta.Delete(evaluatedTable, digest))
	}
	timeout := rememberTimeout
	if c.forgetful.Load() {
		timeout = forgetfulTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := c.meta.Update(ctx, changes...)
	c.forgetful.Store(err != nil)
	return err
}

// oldest returns the n oldest digests. It is more than one after racing updates.
func oldest(table meta.Table, n int) []string {
	if n <= 0 {
		return nil
	}
	var aged []string
	for digest, value := range table.All() {
		aged = append(aged, string(value[:ageBytes])+digest)
	}
	slices.Sort(aged)
	for i := range n {
		aged[i] = aged[i][ageBytes:]
	}
	return aged[:n]
}

// FlushScripts forgets every script.
func (c *Catalog) FlushScripts() error {
	return c.Update(meta.Clear(loadedTable), meta.Clear(evaluatedTable))
}
