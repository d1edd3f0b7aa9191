package keyspace

import "github.com/flotilla-cache/flotilla/slots"

// Gate is a handler's only way to data. It does expiry, type checks and
// events. One goroutine uses it, for one command after another.
//
// A handler reads with Read. It writes in three steps: Edit, change the value
// in place or build another, and then Put or Delete. It leaves out the last
// step if it changed nothing. Packed bytes that the gate returns alias storage:
// they stay valid until that key is written or the command ends, and their
// capacity equals their length.
type Gate struct {
	space    Space
	cfg      *Config
	readOnly bool

	db     int
	now    int64
	report Report
	dice   uint32
	// Unnoticed keeps reads from counting as uses of their keys, until the next Begin.
	Unnoticed bool
	// hint is the command's first key, whose position is computed only once.
	hint    []byte
	hintPos position

	recorded  EventKind
	events    []Event
	eventKeys []byte
}

// Report says what one command did.
type Report struct {
	// Changed is set if the state changed, if only by an expiry.
	Changed bool
	// NeedsLog is set if a read-only gate met a passed deadline or a write.
	// Nothing has changed, and the command's reply is void.
	NeedsLog bool
	// Hits and Misses count reads of keys, as INFO does.
	Hits, Misses int
}

// Bind points the gate at a space. A read-only gate changes nothing, so any
// number of them may work on one Store at once.
func (g *Gate) Bind(space Space, readOnly bool) {
	g.space, g.cfg, g.readOnly, g.hint = space, space.config(), readOnly, nil
}

// Begin starts a command in database db, at now in Unix milliseconds.
func (g *Gate) Begin(db int, now int64) {
	g.db, g.now, g.report, g.hint, g.Unnoticed = db, now, Report{}, nil, false
}

// Hint gives the slot of a key whose bytes stay the same until the next Begin.
func (g *Gate) Hint(key []byte, slot slots.Slot) {
	g.hint, g.hintPos = key, positionOf(g.cfg.Seed, slot, key)
}

// Report returns what has happened since Begin.
func (g *Gate) Report() Report { return g.report }

// Now returns the command's time in Unix milliseconds.
func (g *Gate) Now() int64 { return g.now }

// Seed returns the cluster's secret hash seed.
func (g *Gate) Seed() uint64 { return g.cfg.Seed }

// DB returns the current database.
func (g *Gate) DB() int { return g.db }

// Select changes the current database for the rest of the command.
func (g *Gate) Select(db int) { g.db = db }

func (g *Gate) locate(key []byte) address {
	if len(key) == len(g.hint) && len(key) > 0 && &key[0] == &g.hint[0] {
		return address{key, g.hintPos, g.db}
	}
	return address{key, positionOf(g.cfg.Seed, slots.Of(key), key), g.db}
}

// mayWrite reports whether the gate can write, and else asks for the log.
func (g *Gate) mayWrite() bool {
	if g.readOnly {
		g.report.NeedsLog = true
	}
	return !g.readOnly
}

func (g *Gate) isDue(e *Entry) bool { return passed(g.cfg.nextDeadline(e), g.now) }

// expire removes what is due of a key, and returns what is left.
func (g *Gate) expire(at address, e Entry) Entry {
	if !g.mayWrite() {
		return Entry{}
	}
	if !passed(e.Deadline, g.now) {
		g.cfg.Codecs[e.Type].Purge(g, at.key, g.space.edit(at).Value)
		return g.space.edit(at)
	}
	g.space.remove(at)
	if store, ok := g.space.(*Store); ok {
		store.expiredKeys++
	}
	g.markChanged(at.key, e.Type, e.Type == Stream)
	g.Notify(ClassExpired, "expired", at.key)
	return Entry{}
}

func (g *Gate) find(at address, u use) Entry {
	e := g.space.find(at, u)
	if g.isDue(&e) {
		return g.expire(at, e)
	}
	return e
}

func (g *Gate) countRead(key []byte, found bool) {
	if found {
		g.report.Hits++
		return
	}
	g.report.Misses++
	g.Notify(ClassKeyMiss, "keymiss", key)
}

// Peek returns a key's entry, of any type, without counting as a read or a use.
// Write handlers look at keys with it. The value must not be changed.
func (g *Gate) Peek(key []byte) Entry { return g.find(g.locate(key), use{}) }

// Inspect is Peek that counts as a hit or a miss, as TYPE and TTL do.
func (g *Gate) Inspect(key []byte) Entry {
	e := g.Peek(key)
	g.countRead(key, e.Exists())
	return e
}

// ReadAny returns a key's entry, of any type. The value must not be changed.
func (g *Gate) ReadAny(key []byte) Entry {
	var u use
	if !g.Unnoticed {
		u = g.use()
	}
	e := g.find(g.locate(key), u)
	g.countRead(key, e.Exists())
	return e
}

// Read returns a key's value, which must not be changed: the zero Value if the
// key is missing, or ErrWrongType if its type is not want.
func (g *Gate) Read(key []byte, want Type) (Value, error) {
	e := g.ReadAny(key)
	if e.Type != want && e.Exists() {
		return Value{}, ErrWrongType
	}
	return e.Value, nil
}

// EditAny is Edit for a key of any type.
func (g *Gate) EditAny(key []byte) Entry {
	if !g.mayWrite() {
		return Entry{}
	}
	at := g.locate(key)
	e := g.space.edit(at)
	if g.isDue(&e) {
		return g.expire(at, e)
	}
	return e
}

// Edit is Read for a handler that may change the value, Object or packed bytes,
// in place. If it does, it must call Put or Delete before it looks the same key
// up again or returns.
func (g *Gate) Edit(key []byte, want Type) (Value, error) {
	e := g.EditAny(key)
	if e.Type != want && e.Exists() {
		return Value{}, ErrWrongType
	}
	return e.Value, nil
}

// Put stores v under a key that the handler has looked up, and keeps the key's
// deadline. It copies packed bytes, and takes an Object over.
func (g *Gate) Put(key []byte, v Value) {
	at := g.locate(key)
	old := g.space.find(at, use{})
	g.put(at, Entry{v, old.Deadline}, old.Type)
}

// Update is Put for a change to an existing key that can end no wait, such as
// a consumer's visit to a stream. Were waiters woken, their retries would wake
// each other for ever.
func (g *Gate) Update(key []byte, v Value) {
	if at := g.locate(key); g.mayWrite() {
		g.space.put(at, Entry{v, g.space.find(at, use{}).Deadline}, g.use())
		g.markChanged(key, v.Type, false)
	}
}

// Replace stores v with a new deadline, or 0 for none, whatever key held before.
func (g *Gate) Replace(key []byte, v Value, deadline int64) {
	at := g.locate(key)
	g.put(at, Entry{v, deadline}, g.find(at, use{}).Type)
}

func (g *Gate) put(at address, e Entry, old Type) {
	if !g.mayWrite() {
		return
	}
	if g.space.put(at, e, g.use()) {
		g.Notify(ClassNew, "new", at.key)
	}
	if old == Stream {
		e.Type = Stream
	}
	g.markChanged(at.key, e.Type, e.Type == List || e.Type == ZSet || e.Type == Stream)
}

// SetDeadline gives an existing key a deadline, or none for 0.
func (g *Gate) SetDeadline(key []byte, deadline int64) {
	if e := g.EditAny(key); e.Exists() {
		g.put(g.locate(key), Entry{e.Value, deadline}, e.Type)
	}
}

// Delete removes a key that the handler has looked up, and reports whether it
// was there. The handler sends the "del" notification.
func (g *Gate) Delete(key []byte) bool {
	at := g.locate(key)
	old := g.space.find(at, use{})
	if !old.Exists() || !g.mayWrite() {
		return false
	}
	g.space.remove(at)
	g.markChanged(key, old.Type, old.Type == Stream)
	return true
}

// Remove looks a key up and deletes it, and reports whether it was there.
func (g *Gate) Remove(key []byte) bool { return g.Peek(key).Exists() && g.Delete(key) }

// Copy returns a value that may be stored under a second key.
func (g *Gate) Copy(v Value) Value {
	if v.Object != nil {
		v.Object = g.space.clone(v.Object)
	}
	return v
}

// Expire removes a key, or what is inside it, if its deadline has passed.
func (g *Gate) Expire(key []byte) { g.Peek(key) }

// Encoding returns the name that OBJECT ENCODING gives to v.
func (g *Gate) Encoding(v Value) string { return g.cfg.Codecs[v.Type].Encoding(v) }

// Len returns the number of keys in the current database, due ones included.
func (g *Gate) Len() int { return g.space.count(g.db) }

// Flush empties a database.
func (g *Gate) Flush(db int) {
	if g.mayWrite() {
		g.space.flush(db)
		g.report.Changed = true
		g.record(Event{Kind: Flushed, DB: db})
	}
}

// Swap trades the content of two databases.
func (g *Gate) Swap(a, b int) {
	if a != b && g.mayWrite() {
		g.space.swap(a, b)
		g.report.Changed = true
		g.record(Event{Kind: Swapped, DB: a})
		g.record(Event{Kind: Swapped, DB: b})
	}
}
