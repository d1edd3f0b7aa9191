package keyspace

// Class is a class of keyspace notification, named by its letter in Redis's
// notify-keyspace-events setting.
type Class byte

// The classes of notification.
const (
	ClassGeneric Class = 'g'
	ClassString  Class = '$'
	ClassList    Class = 'l'
	ClassSet     Class = 's'
	ClassHash    Class = 'h'
	ClassZSet    Class = 'z'
	ClassStream  Class = 't'
	ClassExpired Class = 'x'
	ClassEvicted Class = 'e'
	ClassKeyMiss Class = 'm'
	ClassNew     Class = 'n'
)

// EventKind says what happened. Kinds combine into a mask.
type EventKind uint8

// The kinds of event.
const (
	// KeyChanged is a write, deletion or expiry of Key, for WATCH and tracking.
	KeyChanged EventKind = 1 << iota
	// KeyReady says that Key, of Type, may now end a blocked command's wait: a
	// list, sorted set or stream was written, or a stream was removed.
	KeyReady
	// Notification is a keyspace notification with Class and Name.
	Notification
	// Flushed says that DB was emptied.
	Flushed
	// Swapped says that DB traded content with another, which gets its own event.
	Swapped

	// AllEvents is the mask of every kind.
	AllEvents = KeyChanged | KeyReady | Notification | Flushed | Swapped
)

// Event is something that a command did. Its Kind says which fields are set.
type Event struct {
	Kind  EventKind
	Class Class
	Type  Type
	DB    int
	Name  string
	Key   []byte
}

// keptEvents bounds the buffers that a gate keeps after one huge command.
const keptEvents = 1 << 14

// RecordEvents chooses the kinds of event that the gate lists. At first it
// lists none, and it never lists those of HiddenDB.
func (g *Gate) RecordEvents(kinds EventKind) { g.recorded = kinds }

// Recorded returns the kinds of event that the gate lists.
func (g *Gate) Recorded() EventKind { return g.recorded }

// Events returns the events since ClearEvents, in order.
func (g *Gate) Events() []Event { return g.events }

// ClearEvents empties the list, and reuses the memory of its keys.
func (g *Gate) ClearEvents() {
	g.events, g.eventKeys = g.events[:0], g.eventKeys[:0]
	if cap(g.events) > keptEvents || cap(g.eventKeys) > 64*keptEvents {
		g.events, g.eventKeys = nil, nil
	}
}

// Notify sends a keyspace notification about a key of the current database.
// The gate itself sends "new", "expired" and "keymiss".
func (g *Gate) Notify(class Class, name string, key []byte) {
	if g.recorded&Notification != 0 {
		g.record(Event{Kind: Notification, Class: class, Name: name, DB: g.db, Key: key})
	}
}

func (g *Gate) record(e Event) {
	if g.recorded&e.Kind == 0 || e.DB == HiddenDB {
		return
	}
	start := len(g.eventKeys)
	g.eventKeys = append(g.eventKeys, e.Key...)
	e.Key = g.eventKeys[start:len(g.eventKeys):len(g.eventKeys)]
	g.events = append(g.events, e)
}

// markChanged notes a write to key, on which commands may wait if it is ready.
func (g *Gate) markChanged(key []byte, t Type, ready bool) {
	g.report.Changed = true
	if g.recorded == 0 {
		return
	}
	g.record(Event{Kind: KeyChanged, DB: g.db, Key: key})
	if ready {
		g.record(Event{Kind: KeyReady, Type: t, DB: g.db, Key: key})
	}
}

// TruncateEvents keeps only the first n events.
func (g *Gate) TruncateEvents(n int) { g.events = g.events[:n] }
