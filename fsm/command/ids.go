package command

import (
	"encoding/binary"
	"math"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// A sequence is a key of the hidden database, which holds the last id issued.
// Flushes, swaps, scans and eviction never reach that database.

// NextID names the one command that issues from a sequence.
const NextID = "id.next"

const (
	maxSequenceName = 256
	// maxReserved keeps a mistyped count from using up a sequence for good.
	maxReserved = 1_000_000_000

	errSequenceName Error = "ERR a sequence's name must have from 1 to 256 bytes"
	errReserved     Error = "ERR count must be an integer from 1 to 1000000000"
	errFloor        Error = "ERR the floor must be an integer from 0 to 9223372036854775807"
	errExhausted    Error = "ERR the sequence would pass 9223372036854775807"
)

func idRows() []Spec {
	return []Spec{
		{Name: NextID, Arity: -2, Flags: Write | Fast, KeyAt: oneKey(KeyReadWrite), Run: inSequences(nextID),
			Summary: "Issues the next id of a sequence, or reserves a count of them and returns the first."},
		{Name: "id.peek", Arity: 2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: inSequences(peekID),
			Summary: "Returns the last id that a sequence has issued, or 0."},
		{Name: "id.raise", Arity: 3, Flags: Write | Fast, KeyAt: oneKey(KeyReadWrite), Run: inSequences(raiseID),
			Summary: "Makes a sequence count every id up to a floor as issued, and returns its last id."},
		{Name: "id.list", Arity: 1, Flags: ReadOnly, ACL: ACLDangerous, Run: listIDs, Spread: EveryShard, Merge: MergeConcat,
			Summary: "Returns a pair of name and last id for every sequence."},
		{Name: "id.suspend", Arity: 1, Flags: Admin | NoScript | NoMulti,
			Summary: "Stops every sequence from issuing ids, until ID.RESUME."},
		{Name: "id.resume", Arity: 1, Flags: Admin | NoScript | NoMulti,
			Summary: "Lets sequences issue ids again, after a recovery, a restore or ID.SUSPEND."},
		{Name: "id.snowflake", Arity: -1, Flags: Fast, ACL: ACLWrite,
			Summary: "Returns a time-ordered 64-bit id as a string, or an array of a count of them."},
		{Name: "id.decode", Arity: 2, Flags: Fast, ACL: ACLRead,
			Summary: "Returns the time, worker and sequence number of a snowflake."},
	}
}

// inSequences returns a handler that is given the last id of the sequence that
// its first argument names.
func inSequences(handle func(c *Call, last int64) error) Handler {
	return func(c *Call) error {
		if len(c.Args[1]) == 0 || len(c.Args[1]) > maxSequenceName {
			return errSequenceName
		}
		c.Select(keyspace.HiddenDB)
		return handle(c, c.lastID(c.Args[1]))
	}
}

func (c *Call) lastID(name []byte) int64 { return LastID(c.Peek(name)) }

// LastID reads an entry of the hidden database.
func LastID(e keyspace.Entry) int64 {
	if e.Exists() {
		return int64(binary.LittleEndian.Uint64(e.Packed))
	}
	return 0
}

func (c *Call) setLastID(name []byte, last int64) {
	c.Replace(name, keyspace.Value{Type: keyspace.String, Packed: binary.LittleEndian.AppendUint64(c.Scratch(), uint64(last))}, 0)
}

func nextID(c *Call, last int64) (err error) {
	count := int64(1)
	if len(c.Args) > 3 {
		return c.Spec.ArityError()
	} else if len(c.Args) == 3 {
		if count, err = parseIntIn(c.Args[2], 1, maxReserved, errReserved); err != nil {
			return err
		}
	}
	if last > math.MaxInt64-count {
		return errExhausted
	}
	c.setLastID(c.Args[1], last+count)
	c.Reply.Int(last + 1)
	return nil
}

func peekID(c *Call, last int64) error {
	c.Reply.Int(last)
	return nil
}

func raiseID(c *Call, last int64) error {
	floor, err := parseIntIn(c.Args[2], 0, math.MaxInt64, errFloor)
	if err != nil {
		return err
	}
	if floor > last {
		c.setLastID(c.Args[1], floor)
	}
	c.Reply.Int(max(floor, last))
	return nil
}

func listIDs(c *Call) error {
	c.Select(keyspace.HiddenDB)
	var names []string
	c.Keys(func(name []byte, _ keyspace.Type) { names = append(names, string(name)) })
	c.Reply.Array(len(names))
	for _, name := range names {
		c.Reply.Array(2)
		c.Reply.BulkString(name)
		c.Reply.Int(c.lastID([]byte(name)))
	}
	return nil
}
