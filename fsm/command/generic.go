package command

import (
	"bytes"
	"math"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

func genericRows() []Spec {
	allKeys := func(mode KeyMode) []KeyRange { return []KeyRange{keysFrom(1, -1, mode)} }
	return []Spec{
		{Name: "del", Arity: -2, Flags: Write, KeyAt: allKeys(KeyRemove), Run: del, Spread: Split, Merge: MergeSum,
			Summary: "Deletes keys."},
		{Name: "unlink", Arity: -2, Flags: Write | Fast, KeyAt: allKeys(KeyRemove), Run: del, Spread: Split, Merge: MergeSum,
			Summary: "Is the same as DEL, which also frees large values in the background."},
		{Name: "exists", Arity: -2, Flags: ReadOnly | Fast, KeyAt: allKeys(KeyInspect), Run: exists, Spread: Split, Merge: MergeSum,
			Summary: "Counts the given keys that exist."},
		{Name: "touch", Arity: -2, Flags: ReadOnly | Fast, KeyAt: allKeys(KeyInspect), Run: touch, Spread: Split, Merge: MergeSum,
			Summary: "Marks keys as just used, and counts those that exist."},
		{Name: "type", Arity: 2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyInspect), Run: typeOfKey,
			Summary: "Returns the type of a key's value."},
		{Name: "rename", Arity: 3, Flags: Write | Signals, KeyAt: []KeyRange{keyAt(1, KeyReadWrite), keyAt(2, KeyOverwrite)}, Run: rename,
			Summary: "Renames a key, replacing any that has the new name."},
		{Name: "renamenx", Arity: 3, Flags: Write | Fast | Signals, KeyAt: []KeyRange{keyAt(1, KeyReadWrite), keyAt(2, KeyWrite)}, Run: renamenx,
			Summary: "Renames a key if the new name is free."},
		{Name: "copy", Arity: -3, Flags: Write | DenyOOM | Signals, KeyAt: []KeyRange{keyAt(1, KeyRead), keyAt(2, KeyWrite)}, Run: copyKey,
			Summary: "Copies a key, within its database or to another."},
		{Name: "move", Arity: 3, Flags: Write | Fast | Signals, KeyAt: oneKey(KeyReadWrite), Run: moveKey,
			Summary: "Moves a key to another database."},
	}
}

const (
	errNoSuchDB   Error = "ERR DB index is out of range"
	errSameTarget Error = "ERR source and destination objects are the same"
)

// replyKeyCount replies for how many of the command's keys test holds.
func (c *Call) replyKeyCount(test func(key []byte) bool) error {
	n := 0
	for _, key := range c.Args[1:] {
		if test(key) {
			n++
		}
	}
	c.Reply.Count(n)
	return nil
}

func del(c *Call) error {
	return c.replyKeyCount(func(key []byte) bool { return c.Peek(key).Exists() && c.deleteKey(key) })
}

func exists(c *Call) error {
	return c.replyKeyCount(func(key []byte) bool { return c.Inspect(key).Exists() })
}

func touch(c *Call) error {
	c.Unnoticed = false
	return c.replyKeyCount(func(key []byte) bool { return c.ReadAny(key).Exists() })
}

func typeOfKey(c *Call) error {
	c.Reply.Simple(c.Inspect(c.Args[1]).Type.String())
	return nil
}

func rename(c *Call) error {
	_, err := c.renameKey(true)
	c.Reply.OK()
	return err
}

func renamenx(c *Call) error {
	renamed, err := c.renameKey(false)
	c.Reply.Flag(renamed)
	return err
}

func (c *Call) renameKey(replace bool) (renamed bool, err error) {
	from, to := c.Args[1], c.Args[2]
	e := c.EditAny(from)
	if !e.Exists() {
		return false, errNoSuchKey
	}
	if bytes.Equal(from, to) || !c.vacate(to, replace) {
		return false, nil
	}
	c.Replace(to, e.Value, e.Deadline)
	c.Delete(from)
	c.Notify(keyspace.ClassGeneric, "rename_from", from)
	c.Notify(keyspace.ClassGeneric, "rename_to", to)
	return true, nil
}

// vacate reports whether a name is free, after deleting its key if replace is set.
func (c *Call) vacate(key []byte, replace bool) bool {
	return !c.Peek(key).Exists() || (replace && c.Delete(key))
}

// ParseDB reads the number of a database that clients can select.
func ParseDB(arg []byte) (int, error) {
	db, err := parseIntIn(arg, math.MinInt32, math.MaxInt32, nil)
	if err == nil && !selectable(db) {
		err = errNoSuchDB
	}
	return int(db), err
}

func selectable(db int64) bool { return 0 <= db && db < keyspace.Databases }

func parseCopyOptions(args [][]byte, ownDB int) (db int, replace bool, err error) {
	for db = ownDB; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case is(args[0], "replace"):
			replace = true
		case is(args[0], "db") && len(args) > 1:
			args = args[1:]
			db, err = ParseDB(args[0])
		default:
			err = errSyntax
		}
	}
	return db, replace, err
}

func copyKey(c *Call) error {
	from, to := c.Args[1], c.Args[2]
	db, replace, err := parseCopyOptions(c.Args[3:], c.DB())
	if err != nil {
		return err
	}
	if db == c.DB() && bytes.Equal(from, to) {
		return errSameTarget
	}
	e := c.ReadAny(from)
	c.Select(db)
	copied := e.Exists() && c.vacate(to, replace)
	if copied {
		c.Replace(to, c.Copy(e.Value), e.Deadline)
		c.Notify(keyspace.ClassGeneric, "copy_to", to)
	}
	c.Reply.Flag(copied)
	return nil
}

func moveKey(c *Call) error {
	key, from := c.Args[1], c.DB()
	to, err := ParseDB(c.Args[2])
	if err != nil {
		return err
	}
	if to == from {
		return errSameTarget
	}
	e := c.EditAny(key)
	c.Select(to)
	moved := e.Exists() && c.vacate(key, false)
	if moved {
		c.Replace(key, e.Value, e.Deadline)
		c.Select(from)
		c.Delete(key)
		c.Notify(keyspace.ClassGeneric, "move_from", key)
		c.Select(to)
		c.Notify(keyspace.ClassGeneric, "move_to", key)
	}
	c.Reply.Flag(moved)
	return nil
}
