package command

import (
	"bytes"

	"github.com/flotilla-cache/flotilla/fsm/blob"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// fieldType is an integer of up to 64 bits with a sign, or 63 without.
type fieldType struct {
	width  int
	signed bool
}

func parseFieldType(arg []byte) (fieldType, error) {
	if len(arg) > 0 && (arg[0] == 'i' || arg[0] == 'u') {
		signed := arg[0] == 'i'
		if width, _ := resp.ParseInt(arg[1:]); width >= 1 && (width < 64 || (width == 64 && signed)) {
			return fieldType{int(width), signed}, nil
		}
	}
	return fieldType{}, Error("ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")
}

// wrap returns the number that the low bits of n stand for.
func (t fieldType) wrap(n uint64) int64 {
	unused := 64 - t.width
	if t.signed {
		return int64(n<<unused) >> unused
	}
	return int64(n << unused >> unused)
}

func (t fieldType) limits() (low, high int64) {
	if t.signed {
		low = -1 << (t.width - 1)
		return low, ^low
	}
	return 0, 1<<t.width - 1
}

// overflowRule says what becomes of a number that its field cannot hold.
type overflowRule uint8

const (
	overflowWrap overflowRule = iota
	overflowSaturate
	overflowFail
)

func parseOverflowRule(arg []byte) (overflowRule, error) {
	for rule, name := range [...]string{overflowWrap: "wrap", overflowSaturate: "sat", overflowFail: "fail"} {
		if is(arg, name) {
			return overflowRule(rule), nil
		}
	}
	return 0, Error("ERR Invalid OVERFLOW type specified")
}

// fieldStep is one GET, SET or INCRBY of a BITFIELD.
type fieldStep struct {
	fieldType
	offset       int
	writes, adds bool
	operand      int64
	overflow     overflowRule
}

// parse reads a type, an offset and, for a write, an operand.
func (s *fieldStep) parse(args [][]byte) (err error) {
	if s.fieldType, err = parseFieldType(args[0]); err != nil {
		return err
	}
	digits, inFields := bytes.CutPrefix(args[1], []byte("#"))
	if s.offset, err = parseBitOffset(digits); err != nil {
		return err
	}
	if inFields {
		s.offset *= s.width
	}
	if s.offset > maxBitOffset {
		return errBitOffset
	}
	if s.writes {
		s.operand, err = parseInt(args[2])
	}
	return err
}

func parseFieldSteps(args [][]byte, steps []fieldStep) (_ []fieldStep, err error) {
	var overflow overflowRule
	for len(args) > 0 && err == nil {
		word, step := args[0], fieldStep{overflow: overflow}
		switch {
		case is(word, "overflow") && len(args) > 1:
			overflow, err = parseOverflowRule(args[1])
			args = args[2:]
		case is(word, "get") && len(args) > 2:
			err = step.parse(args[1:])
			steps, args = append(steps, step), args[3:]
		case (is(word, "set") || is(word, "incrby")) && len(args) > 3:
			step.writes, step.adds = true, is(word, "incrby")
			err = step.parse(args[1:])
			steps, args = append(steps, step), args[4:]
		default:
			err = errSyntax
		}
	}
	return steps, err
}

// next returns what a write makes of a field, or false if it is to fail.
func (s *fieldStep) next(old int64) (int64, bool) {
	if !s.adds {
		old = 0
	}
	low, high := s.limits()
	switch sum, err := addInts(old, s.operand); {
	case err == nil && low <= sum && sum <= high:
		return sum, true
	case s.overflow != overflowSaturate:
		return s.wrap(uint64(old + s.operand)), s.overflow == overflowWrap
	case s.operand > 0 || (!s.signed && !s.adds):
		// An unsigned SET takes a negative operand for a huge one.
		return high, true
	default:
		return low, true
	}
}

// run does the step and writes its reply, and reports whether it wrote its
// field and whether that changed it.
func (s *fieldStep) run(text blob.Blob, w *resp.Writer) (wrote, changed bool) {
	old := s.wrap(text.Field(s.offset, s.width))
	if !s.writes {
		w.Int(old)
		return false, false
	}
	updated, ok := s.next(old)
	switch {
	case !ok:
		w.Null()
		return false, false
	case s.adds:
		w.Int(updated)
	default:
		w.Int(old)
	}
	text.SetField(s.offset, s.width, uint64(updated))
	return true, updated != old
}

func bitfieldKeyMode(args [][]byte) KeyMode {
	for rest := args[2:]; len(rest) > 0; {
		switch {
		case is(rest[0], "get") && len(rest) > 2:
			rest = rest[3:]
		case is(rest[0], "overflow") && len(rest) > 1:
			rest = rest[2:]
		default: // a write, or a mistake, which Redis counts as one
			return KeyReadWrite
		}
	}
	return KeyRead
}

func bitfield(c *Call) error {
	var room [8]fieldStep
	steps, err := parseFieldSteps(c.Args[2:], room[:0])
	if err != nil {
		return err
	}
	length := 0
	for _, s := range steps {
		if s.writes {
			length = max(length, (s.offset+s.width+7)/8)
		}
	}
	var text blob.Blob
	switch {
	case length == 0:
		text, err = c.readString()
	case c.Spec.Is(ReadOnly):
		err = Error("ERR BITFIELD_RO only supports the GET subcommand")
	case length > blob.MaxLen:
		err = errStringTooLong
	default:
		text, err = c.editString()
	}
	if err != nil {
		return err
	}
	grown, notable := length > text.Len(), false
	text.Extend(length, c.Scratch())
	c.Reply.Array(len(steps))
	for i := range steps {
		wrote, changed := steps[i].run(text, c.Reply)
		notable = notable || changed || (wrote && grown)
	}
	if notable {
		c.saveString(text.Value(), "setbit")
	} else if grown {
		c.Put(c.Args[1], text.Value())
	}
	return nil
}
