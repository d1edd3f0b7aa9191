// Package keyspace holds a shard's keys: the packed Store, the Overlay that
// runs commands tentatively, and the Gate through which handlers reach either.
//
// Nothing here locks, reads a clock or depends on the shape of a table. The
// caller holds a read lock around read-only gates and a write lock around the
// rest, and two stores with the same seed and content answer alike.
package keyspace

import (
	"errors"

	"github.com/flotilla-cache/flotilla/slots"
)

const (
	// Databases is the number of databases that clients can select.
	Databases = 16
	// HiddenDB is one more database, which no client command can name.
	HiddenDB = Databases

	allDatabases = Databases + 1
)

// ErrWrongType is Redis's reply to a command that meets a key of another type.
var ErrWrongType = errors.New("WRONGTYPE Operation against a key holding the wrong kind of value")

// Type is the type of a value. The numbers are part of the snapshot format.
type Type uint8

// The types of value. None is the type of a key that does not exist.
const (
	None Type = iota
	String
	List
	Set
	ZSet
	Hash
	Stream

	typeCount
)

// String returns the name that TYPE gives.
func (t Type) String() string {
	return [...]string{"none", "string", "list", "set", "zset", "hash", "stream"}[t]
}

// Value is what a key holds: an Object if there is one, and else packed bytes,
// which live in the key's record. The zero Value is that of a missing key.
// Snapshots keep the form, so it may depend on a value's history.
type Value struct {
	Type   Type
	Packed []byte
	Object Object
}

// Exists reports whether the value is that of an existing key.
func (v Value) Exists() bool { return v.Type != None }

// Entry is a value and its key's deadline.
type Entry struct {
	Value
	// Deadline is in Unix milliseconds, or 0 for none. A deadline has passed
	// once the time is beyond it, not when the two are equal.
	Deadline int64
}

// Object is a large value on the Go heap.
type Object interface {
	// Clone returns a copy-on-write copy, in constant time or nearly. It may
	// run beside reads of the object, never beside a write or another Clone.
	// The copy may then be read on one goroutine while the original is written
	// on another.
	Clone() Object
	// Size returns the bytes of memory held, in constant time.
	Size() int
	// Encode passes the content to emit in pieces of bounded size (64 KiB or
	// so, unless one element is larger), and stops at emit's first error. The
	// concatenation of the pieces depends on the logical content alone; where
	// they are cut may differ. emit does not keep a piece.
	Encode(emit func(piece []byte) error) error
}

// Decoder rebuilds an Object from the pieces that Encode gave, cut as they were.
type Decoder interface {
	// Add takes the next piece, and must not keep it.
	Add(piece []byte) error
	// Finish returns the Object after the last piece.
	Finish() (Object, error)
}

// Codec is what the engine must know about a type of value.
type Codec struct {
	// NewDecoder starts an Object. seed is the cluster's secret hash seed.
	NewDecoder func(seed uint64) Decoder
	// Encoding returns the name that OBJECT ENCODING gives.
	Encoding func(Value) string
	// Weight estimates an Object's bytes from its logical content alone, in constant
	// time. It is set for the types of which a short command can make a large value.
	Weight func(Value) int
	// NextDeadline returns the earliest deadline inside a value, or 0. It runs
	// at every lookup, so it must be cheap. It is nil for types that have none.
	NextDeadline func(Value) int64
	// Purge removes from v, which it may change in place, all that has a
	// deadline below g.Now(). It ends with g.Put or g.Delete of key, and sends
	// the notifications. The gate calls it before a handler sees the value, so
	// handlers never meet a passed deadline.
	Purge func(g *Gate, key []byte, v Value)
}

// ElementWeight is the Weight of each element of a collection.
const ElementWeight = 16

// Codecs holds the Codec of each Type.
type Codecs [typeCount]Codec

// Config is what all replicas of all shards agree on.
type Config struct {
	// Seed is the cluster's secret hash seed.
	Seed   uint64
	Codecs *Codecs
}

// nextDeadline returns the earliest deadline of e or inside it, or 0.
func (c *Config) nextDeadline(e *Entry) int64 {
	if next := c.Codecs[e.Type].NextDeadline; next != nil {
		if inner := next(e.Value); inner != 0 && (e.Deadline == 0 || inner < e.Deadline) {
			return inner
		}
	}
	return e.Deadline
}

func passed(deadline, now int64) bool { return deadline != 0 && deadline < now }

// Space is what a Gate works on: a *Store or an *Overlay.
type Space interface {
	config() *Config
	ownedSlots() *slots.Set
	// find returns a key's entry, whatever its deadline. It stamps the key with u.
	find(at address, u use) Entry
	// edit is find for a caller that may change the value in place.
	edit(at address) Entry
	// put stores e, and reports whether the key is new.
	put(at address, e Entry, u use) bool
	remove(at address)
	clone(Object) Object
	Policy() Policy
	usage(at address, now int64) Usage
	// walk visits keys in order from a position, until visit returns false.
	// visit must not change the space.
	walk(db int, from position, visit func(item) bool)
	count(db int) int
	flush(db int)
	swap(a, b int)
}
