package command

import (
	"bytes"
	"fmt"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/flotilla-cache/flotilla/fsm/blob"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

func stringSetRows() []Spec {
	pairs := func(mode KeyMode) []KeyRange { return []KeyRange{{First: 1, Last: -1, Step: 2, Mode: mode}} }
	return []Spec{
		{Name: "set", Arity: -3, Flags: Write | DenyOOM, KeyAt: varyingKey(setKeyMode), Run: setString,
			Summary: "Sets a string and its expiry, always or on a condition. Takes IFEQ, IFNE, IFDEQ and IFDNE as Redis 8 does.",
			Differs: []string{"Two kinds of condition are a syntax error in either order. Redis 8 lets NX or XX slip through after IFEQ, though its manual forbids it.",
				"With GET, a malformed digest gives only the error. Redis 8.8 sends two replies, which puts the client out of step."}},
		{Name: "setnx", Arity: 3, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: msetnx,
			Summary: "Sets a string if its key is missing."},
		{Name: "setex", Arity: 4, Flags: Write | DenyOOM, KeyAt: oneKey(KeyOverwrite), Run: clock{1000, true}.setString,
			Summary: "Sets a string that expires after some seconds."},
		{Name: "psetex", Arity: 4, Flags: Write | DenyOOM, KeyAt: oneKey(KeyOverwrite), Run: clock{1, true}.setString,
			Summary: "Sets a string that expires after some milliseconds."},
		{Name: "getset", Arity: 3, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyReadWrite), Run: getset,
			Summary: "Sets a string and returns the old one."},
		{Name: "getex", Arity: -2, Flags: Write | Fast, KeyAt: oneKey(KeyReadWrite), Run: getex,
			Summary: "Returns a string, and sets or clears its expiry."},
		{Name: "mset", Arity: -3, Flags: Write | DenyOOM, KeyAt: pairs(KeyOverwrite), Run: mset, Spread: Split, Merge: MergeOK,
			Summary: "Sets several strings."},
		{Name: "msetnx", Arity: -3, Flags: Write | DenyOOM, KeyAt: pairs(KeyWrite), Run: msetnx,
			Summary: "Sets several strings if all of their keys are missing."},
		{Name: "msetex", Arity: -4, Flags: Write | DenyOOM, Run: msetex,
			KeyAt:   []KeyRange{{First: 2, Step: 2, Counted: true, Mode: KeyWrite}},
			Summary: "Sets several strings and their expiry, always or on a condition, as in Redis 8."},
		{Name: "delex", Arity: -2, Flags: Write | Fast, KeyAt: varyingKey(delexKeyMode), Run: delex,
			Summary: "Deletes a key, always or on a condition about its string, as in Redis 8."},
		{Name: "digest", Arity: 2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: digest,
			Summary: "Returns the hash of a string that IFDEQ and IFDNE compare, as in Redis 8."},
	}
}

// condition is what a key must be like for a write to happen.
type condition uint8

const (
	always condition = iota
	ifMissing
	ifExists
	// The rest compare the key's string with an operand.
	ifEqual
	ifNotEqual
	ifDigestEqual
	ifDigestNotEqual
)

// parseCondition returns always for a word that names no condition.
func parseCondition(word []byte) condition {
	for i, name := range [...]string{"nx", "xx", "ifeq", "ifne", "ifdeq", "ifdne"} {
		if is(word, name) {
			return ifMissing + condition(i)
		}
	}
	return always
}

func (k condition) compares() bool { return k >= ifEqual }

func (k condition) holds(v keyspace.Value, operand []byte) (bool, error) {
	negative := k == ifMissing || k == ifNotEqual || k == ifDigestNotEqual
	switch {
	case k == always:
		return true, nil
	case !k.compares() || !v.Exists():
		return v.Exists() != negative, nil
	case v.Type != keyspace.String:
		return false, keyspace.ErrWrongType
	case k == ifEqual || k == ifNotEqual:
		return blob.Open(v).Equal(operand) != negative, nil
	case len(operand) != digestLength:
		return false, errorf("ERR must be exactly %d hexadecimal characters", digestLength)
	default:
		return bytes.EqualFold(digestOf(v), operand) != negative, nil
	}
}

const digestLength = 16

func digestOf(v keyspace.Value) []byte {
	var hasher xxh3.Hasher
	for _, piece := range blob.Open(v).Pieces(0, blob.MaxLen) {
		_, _ = hasher.Write(piece) // A hasher never fails.
	}
	return fmt.Appendf(nil, "%0*x", digestLength, hasher.Sum64())
}

func digest(c *Call) error {
	v, err := c.Read(c.Args[1], keyspace.String)
	if v.Exists() {
		c.Reply.Bulk(digestOf(v))
	} else {
		c.Reply.Null()
	}
	return err
}

// setOptions are the options of SET, GETEX and MSETEX. An option may be
// repeated, but not joined by another of its kind.
type setOptions struct {
	condition condition
	operand   []byte
	// clock is zero unless the options give a time.
	clock clock
	time  []byte

	get, keepTTL, persist bool
}

// parse reads the options of all three commands. Each refuses those it lacks.
func (o *setOptions) parse(args [][]byte) error {
	for ; len(args) > 0; args = args[1:] {
		word, hasValue := args[0], len(args) > 1
		if k, ok := parseClock(word); ok && hasValue && (!o.timed() || o.clock == k) {
			o.clock, o.time, args = k, args[1], args[1:]
			continue
		}
		switch k := parseCondition(word); {
		case k != always && (o.condition == always || o.condition == k) && (hasValue || !k.compares()):
			if o.condition = k; k.compares() {
				o.operand, args = args[1], args[1:]
			}
		case is(word, "get"):
			o.get = true
		case is(word, "keepttl"):
			o.keepTTL = true
		case is(word, "persist"):
			o.persist = true
		default:
			return errSyntax
		}
	}
	if o.timed() && (o.keepTTL || o.persist) {
		return errSyntax
	}
	return nil
}

func (o *setOptions) timed() bool { return o.clock != clock{} }

// deadline returns the time that the options give, or 0.
func (o *setOptions) deadline(c *Call) (int64, error) {
	if !o.timed() {
		return 0, nil
	}
	return o.clock.parseKeyDeadline(c, o.time, 1)
}

// setKeyMode lets a user who may only write a key SET it, unless the reply would
// tell something about the old string.
func setKeyMode(args [][]byte) KeyMode {
	mode := KeyOverwrite
	for _, word := range args[3:] {
		switch k := parseCondition(word); {
		case k.compares() || is(word, "get"):
			return KeyReadWrite
		case k != always || is(word, "keepttl"):
			mode = KeyWrite
		}
	}
	return mode
}

// storeString replaces a key. A deadline of 0 is none.
func (c *Call) storeString(key, text []byte, deadline int64) {
	c.Replace(key, stringValue(text), deadline)
	c.Notify(keyspace.ClassString, "set", key)
	if deadline != 0 {
		c.Notify(keyspace.ClassGeneric, "expire", key)
	}
}

func (c *Call) storeKeepingDeadline(key, text []byte) {
	c.Replace(key, stringValue(text), c.Peek(key).Deadline)
	c.Notify(keyspace.ClassString, "set", key)
}

func setString(c *Call) error {
	if len(c.Args) > 3 {
		return setWithOptions(c)
	}
	c.storeString(c.Args[1], c.Args[2], 0)
	c.Reply.OK()
	return nil
}

func setWithOptions(c *Call) error {
	var o setOptions
	if o.parse(c.Args[3:]) != nil || o.persist {
		return errSyntax
	}
	deadline, err := o.deadline(c)
	if err == nil && o.get {
		err = get(c)
	}
	allowed := true
	if err == nil && o.condition != always {
		allowed, err = o.condition.holds(c.Peek(c.Args[1]).Value, o.operand)
	}
	if err != nil {
		return err
	}
	if key := c.Args[1]; allowed && o.keepTTL {
		c.storeKeepingDeadline(key, c.Args[2])
	} else if allowed {
		c.storeString(key, c.Args[2], deadline)
	}
	switch {
	case o.get:
	case allowed:
		c.Reply.OK()
	default:
		c.Reply.Null()
	}
	return nil
}

func (k clock) setString(c *Call) error {
	deadline, err := k.parseKeyDeadline(c, c.Args[2], 1)
	if err == nil {
		c.storeString(c.Args[1], c.Args[3], deadline)
		c.Reply.OK()
	}
	return err
}

func getset(c *Call) error {
	err := get(c)
	if err == nil {
		c.storeString(c.Args[1], c.Args[2], 0)
	}
	return err
}

func getex(c *Call) error {
	var o setOptions
	if o.parse(c.Args[2:]) != nil || o.condition != always || o.get || o.keepTTL {
		return errSyntax
	}
	key := c.Args[1]
	v, err := c.Read(key, keyspace.String)
	c.replyString(&v)
	if !v.Exists() {
		return err
	}
	switch deadline, err := o.deadline(c); {
	case err != nil:
		return err
	case o.timed():
		c.expireKey(key, deadline)
	case o.persist:
		c.persistKey(key)
	}
	return nil
}

func mset(c *Call) error {
	if len(c.Args)%2 == 0 {
		return c.Spec.ArityError()
	}
	for pairs := c.Args[1:]; len(pairs) > 0; pairs = pairs[2:] {
		c.storeString(pairs[0], pairs[1], 0)
	}
	c.Reply.OK()
	return nil
}

func msetnx(c *Call) error {
	if len(c.Args)%2 == 0 {
		return c.Spec.ArityError()
	}
	c.storeStringsIf(c.Args[1:], &setOptions{condition: ifMissing}, 0)
	return nil
}

// storeStringsIf stores all pairs or none, and replies which.
func (c *Call) storeStringsIf(pairs [][]byte, o *setOptions, deadline int64) {
	for i := 0; i < len(pairs) && o.condition != always; i += 2 {
		if c.Peek(pairs[i]).Exists() != (o.condition == ifExists) {
			c.Reply.Flag(false)
			return
		}
	}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		key, text := pairs[0], pairs[1]
		if o.keepTTL {
			c.storeKeepingDeadline(key, text)
			continue
		}
		// MSETEX sends its two notifications in the opposite order to SET.
		if c.Replace(key, stringValue(text), deadline); deadline != 0 {
			c.Notify(keyspace.ClassGeneric, "expire", key)
		}
		c.Notify(keyspace.ClassString, "set", key)
	}
	c.Reply.Flag(true)
}

func msetex(c *Call) error {
	count, err := parseIntIn(c.Args[1], 1, math.MaxInt32, Error("ERR invalid numkeys value"))
	if err != nil {
		return err
	}
	rest := c.Args[2:]
	if 2*count > int64(len(rest)) {
		return Error("ERR wrong number of key-value pairs")
	}
	var o setOptions
	if o.parse(rest[2*count:]) != nil || o.condition.compares() || o.get || o.persist {
		return errSyntax
	}
	deadline, err := o.deadline(c)
	if err == nil {
		c.storeStringsIf(rest[:2*count], &o, deadline)
	}
	return err
}

func delexKeyMode(args [][]byte) KeyMode {
	if len(args) == 2 {
		return KeyRemove
	}
	return KeyReadWrite
}

func delex(c *Call) error {
	if len(c.Args) == 2 {
		return del(c)
	}
	if len(c.Args) != 4 {
		return c.Spec.ArityError()
	}
	key, k := c.Args[1], parseCondition(c.Args[2])
	v := c.Peek(key).Value
	switch {
	case !v.Exists():
		c.Reply.Flag(false)
		return nil
	case v.Type != keyspace.String:
		return Error("ERR Key should be of string type if conditions are specified")
	case !k.compares():
		return Error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
	}
	allowed, err := k.holds(v, c.Args[3])
	c.Reply.Flag(allowed && c.deleteKey(key))
	return err
}
