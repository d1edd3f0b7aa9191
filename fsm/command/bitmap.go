package command

import (
	"math"

	"github.com/flotilla-cache/flotilla/fsm/blob"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

func bitmapRows() []Spec {
	return []Spec{
		{Name: "setbit", Arity: 4, Flags: Write | DenyOOM, KeyAt: oneKey(KeyReadWrite), Run: setbit,
			Summary: "Sets or clears a bit of a string, and returns the old one."},
		{Name: "getbit", Arity: 3, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: getbit,
			Summary: "Returns a bit of a string."},
		{Name: "bitcount", Arity: -2, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: bitcount,
			Summary: "Counts the set bits of a string or of a part of it."},
		{Name: "bitpos", Arity: -3, Flags: ReadOnly, KeyAt: oneKey(KeyRead), Run: bitpos,
			Summary: "Finds the first set or clear bit of a string or of a part of it."},
		{Name: "bitop", Arity: -4, Flags: Write | DenyOOM, KeyAt: []KeyRange{keyAt(2, KeyOverwrite), keysFrom(3, -1, KeyRead)}, Run: bitop,
			Summary: "Stores the AND, OR or XOR of strings, or the NOT of one."},
		{Name: "bitfield", Arity: -2, Flags: Write | DenyOOM, KeyAt: varyingKey(bitfieldKeyMode), Run: bitfield,
			Summary: "Reads, sets and adds to integers of any width inside a string.",
			Differs: []string{"Under OVERFLOW SAT, a SET of a value near -2^63 gives the field's least value. Redis 7.4 overflows and gives its greatest."}},
		{Name: "bitfield_ro", Arity: -2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: bitfield,
			Summary: "Reads integers of any width inside a string."},
	}
}

const (
	maxBitOffset = 8*blob.MaxLen - 1

	errBitOffset Error = "ERR bit offset is not an integer or out of range"
)

func parseBitOffset(arg []byte) (int, error) {
	offset, err := parseIntIn(arg, 0, maxBitOffset, errBitOffset)
	return int(offset), err
}

func setbit(c *Call) error {
	offset, err := parseBitOffset(c.Args[2])
	if err != nil {
		return err
	}
	bit, err := parseIntIn(c.Args[3], 0, 1, Error("ERR bit is not an integer or out of range"))
	if err != nil {
		return err
	}
	text, err := c.editString()
	if err != nil {
		return err
	}
	at, mask := offset/8, byte(0x80)>>(offset%8)
	old := text.Byte(at)
	if updated := old&^mask | mask*byte(bit); updated != old || at >= text.Len() {
		text.Extend(at+1, c.Scratch())
		text.Write([]byte{updated}, at)
		c.saveString(text.Value(), "setbit")
	}
	c.Reply.Flag(old&mask != 0)
	return nil
}

func getbit(c *Call) error {
	offset, err := parseBitOffset(c.Args[2])
	if err != nil {
		return err
	}
	text, err := c.readString()
	c.Reply.Flag(text.Byte(offset/8)&(0x80>>(offset%8)) != 0)
	return err
}

// bitRange is the part of a string that BITCOUNT or BITPOS looks at.
type bitRange struct {
	stringRange
	inBits bool
}

// parseBitRange reads [first [last [BYTE|BIT]]].
func parseBitRange(args [][]byte) (r bitRange, err error) {
	r.last = math.MaxInt64
	switch len(args) {
	case 0:
	case 1:
		r.first, err = parseInt(args[0])
	case 2, 3:
		r.stringRange, err = parseStringRange(args[0], args[1])
		if err == nil && len(args) == 3 {
			r.inBits, err = parseBitUnit(args[2])
		}
	default:
		err = errSyntax
	}
	return r, err
}

func parseBitUnit(arg []byte) (inBits bool, err error) {
	if inBits = is(arg, "bit"); !inBits && !is(arg, "byte") {
		err = errSyntax
	}
	return inBits, err
}

// bitsOf returns the bit offsets from start up to end that r covers.
func (r bitRange) bitsOf(text blob.Blob) (start, end int) {
	if r.inBits {
		return r.within(8 * text.Len())
	}
	start, end = r.within(text.Len())
	return 8 * start, 8 * end
}

func bitcount(c *Call) error {
	if len(c.Args) == 3 {
		return errSyntax
	}
	r, err := parseBitRange(c.Args[2:])
	if err != nil {
		return err
	}
	text, err := c.readString()
	if start, end := r.bitsOf(text); start < end && !r.backwards() {
		c.Reply.Count(text.CountBits(start, end))
	} else {
		c.Reply.Count(0)
	}
	return err
}

func parseBitpos(args [][]byte) (set bool, r bitRange, err error) {
	bit, err := parseInt(args[0])
	if err != nil {
		return false, r, err
	}
	if bit != 0 && bit != 1 {
		return false, r, Error("ERR The bit argument must be 1 or 0.")
	}
	// Unlike BITCOUNT, it finds fault with the unit before the range's end.
	if len(args) == 4 {
		if _, err = parseInt(args[1]); err == nil {
			_, err = parseBitUnit(args[3])
		}
	}
	if err == nil {
		r, err = parseBitRange(args[1:])
	}
	return bit == 1, r, err
}

func bitpos(c *Call) error {
	set, r, err := parseBitpos(c.Args[2:])
	if err != nil {
		return err
	}
	v, err := c.Read(c.Args[1], keyspace.String)
	text, found := blob.Open(v), -1
	switch start, end := r.bitsOf(text); {
	case !v.Exists() && !set:
		found = 0
	case start < end:
		// Without a last offset, the string counts as followed by zeros.
		if found = text.FindBit(set, start, end); found < 0 && !set && len(c.Args) < 5 {
			found = end
		}
	}
	c.Reply.Count(found)
	return err
}

func parseBitOperation(arg []byte) (blob.Operation, error) {
	for op, name := range [...]string{blob.And: "and", blob.Or: "or", blob.Xor: "xor", blob.Not: "not"} {
		if is(arg, name) {
			return blob.Operation(op), nil
		}
	}
	return 0, errSyntax
}

func bitop(c *Call) error {
	target, keys := c.Args[2], c.Args[3:]
	op, err := parseBitOperation(c.Args[1])
	if err != nil {
		return err
	}
	if op == blob.Not && len(keys) > 1 {
		return Error("ERR BITOP NOT must be called with a single source key.")
	}
	sources := make([]blob.Blob, len(keys))
	for i, key := range keys {
		v, err := c.Read(key, keyspace.String)
		if err != nil {
			return err
		}
		sources[i] = blob.Open(v)
	}
	result := blob.Combine(op, sources, c.Scratch())
	c.storeResult(target, result.Len(), result.Value(), keyspace.ClassString, "set")
	return nil
}
