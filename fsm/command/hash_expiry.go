package command

import (
	"math"

	"github.com/flotilla-cache/flotilla/fsm/hash"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

func hashExpiryRows() []Spec {
	return []Spec{
		{Name: "hexpire", Arity: -6, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: clock{1000, true}.expire,
			Summary: "Makes fields of a hash expire after some seconds."},
		{Name: "hpexpire", Arity: -6, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: clock{1, true}.expire,
			Summary: "Makes fields of a hash expire after some milliseconds."},
		{Name: "hexpireat", Arity: -6, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: clock{1000, false}.expire,
			Summary: "Makes fields of a hash expire at a Unix time in seconds."},
		{Name: "hpexpireat", Arity: -6, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: clock{1, false}.expire,
			Summary: "Makes fields of a hash expire at a Unix time in milliseconds."},
		{Name: "httl", Arity: -5, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: clock{1000, true}.tell,
			Summary: "Returns the seconds that fields of a hash have left."},
		{Name: "hpttl", Arity: -5, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: clock{1, true}.tell,
			Summary: "Returns the milliseconds that fields of a hash have left."},
		{Name: "hexpiretime", Arity: -5, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: clock{1000, false}.tell,
			Summary: "Returns the Unix times in seconds at which fields of a hash expire."},
		{Name: "hpexpiretime", Arity: -5, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: clock{1, false}.tell,
			Summary: "Returns the Unix times in milliseconds at which fields of a hash expire."},
		{Name: "hpersist", Arity: -5, Flags: Write | Fast, KeyAt: oneKey(KeyWrite), Run: hpersist,
			Summary: "Stops fields of a hash from expiring."},
		{Name: "hgetdel", Arity: -5, Flags: Write | Fast, KeyAt: oneKey(KeyReadWrite), Run: hgetdel,
			Summary: "Returns fields of a hash and removes them."},
		{Name: "hgetex", Arity: -5, Flags: Write | Fast, KeyAt: oneKey(KeyReadWrite), Run: hgetex,
			Summary: "Returns fields of a hash, and sets or clears their expiry."},
		{Name: "hsetex", Arity: -6, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: hsetex,
			Summary: "Sets fields of a hash and their expiry, always or on a condition."},
	}
}

// maxFieldDeadline is Redis's limit, in the year 4199.
const maxFieldDeadline = 1<<46 - 1

// What the expiry commands answer for each field.
const (
	fieldMissing    = -2
	fieldPersistent = -1
	fieldRefused    = 0
	fieldChanged    = 1
	fieldDeleted    = 2
)

const errFieldCount Error = "ERR Number of fields must be a positive integer"

func purgeHash(g *keyspace.Gate, key []byte, v keyspace.Value) {
	// Purging only shrinks packed bytes, so they are their own scratch.
	h := hash.Edit(v, v.Packed, g.Seed())
	h.Purge(g.Now())
	g.Notify(keyspace.ClassHash, "hexpired", key)
	if h.Len() > 0 {
		g.Put(key, h.Value())
		return
	}
	g.Delete(key)
	g.Notify(keyspace.ClassGeneric, "del", key)
}

// parseFields reads "FIELDS count field ...", which must be all of args.
func parseFields(args [][]byte, badCount error) ([][]byte, error) {
	if !is(args[0], "fields") {
		return nil, Error("ERR Mandatory argument FIELDS is missing or not at the right position")
	}
	count, err := parseIntIn(args[1], 1, math.MaxInt64, badCount)
	if err == nil && count != int64(len(args)-2) {
		err = Error("ERR The `numfields` parameter must match the number of arguments")
	}
	return args[2:], err
}

func (k clock) parseDeadline(c *Call, arg []byte) (int64, error) {
	switch n, err := parseInt(arg); {
	case err != nil:
		return 0, err
	case n < 0:
		return 0, Error("ERR invalid expire time, must be >= 0")
	case n > (maxFieldDeadline-k.origin(c))/k.unitMillis:
		return 0, errorf("ERR invalid expire time in '%s' command", c.Spec.Name)
	default:
		return k.origin(c) + n*k.unitMillis, nil
	}
}

// expireField gives an existing field a deadline, or deletes it if that has come.
func (c *Call) expireField(h *hash.Hash, field []byte, deadline int64) (outcome int64, event string) {
	if deadline <= c.Now() {
		h.Delete(field)
		return fieldDeleted, "hdel"
	}
	h.SetDeadline(field, deadline)
	return fieldChanged, "hexpire"
}

// saveHashIf is saveHash for a command that has an event only if it changed h.
func (c *Call) saveHashIf(h *hash.Hash, event string) {
	if event != "" {
		c.saveHash(h, event)
	}
}

func (k clock) expire(c *Call) error {
	h, err := c.editHash()
	if err != nil {
		return err
	}
	deadline, err := k.parseDeadline(c, c.Args[2])
	if err != nil {
		return err
	}
	rest := c.Args[3:]
	var tests expiryTests
	if tests.add(rest[0]) {
		rest = rest[1:]
	}
	fields, err := parseFields(rest, Error("ERR Parameter `numFields` should be greater than 0"))
	if err != nil {
		return err
	}
	var event string
	c.Reply.Array(len(fields))
	for _, field := range fields {
		var outcome int64
		switch old, exists := h.Deadline(field); {
		case !exists:
			outcome = fieldMissing
		case !tests.allow(old, deadline):
			outcome = fieldRefused
		default:
			outcome, event = c.expireField(&h, field, deadline)
		}
		c.Reply.Int(outcome)
	}
	c.saveHashIf(&h, event)
	return nil
}

// replyDeadlines answers for each of the fields that follow the key, through
// timed for those that have a deadline.
func (c *Call) replyDeadlines(h *hash.Hash, timed func(field []byte, deadline int64) int64) error {
	fields, err := parseFields(c.Args[2:], errFieldCount)
	if err != nil {
		return err
	}
	c.Reply.Array(len(fields))
	for _, field := range fields {
		switch deadline, exists := h.Deadline(field); {
		case !exists:
			c.Reply.Int(fieldMissing)
		case deadline == 0:
			c.Reply.Int(fieldPersistent)
		default:
			c.Reply.Int(timed(field, deadline))
		}
	}
	return nil
}

func (k clock) tell(c *Call) error {
	h, err := c.readHash()
	if err != nil {
		return err
	}
	return c.replyDeadlines(&h, func(_ []byte, deadline int64) int64 {
		return (deadline - k.origin(c) + k.unitMillis - 1) / k.unitMillis
	})
}

func hpersist(c *Call) error {
	h, err := c.editHash()
	if err != nil {
		return err
	}
	var event string
	err = c.replyDeadlines(&h, func(field []byte, _ int64) int64 {
		h.SetDeadline(field, 0)
		event = "hpersist"
		return fieldChanged
	})
	c.saveHashIf(&h, event)
	return err
}

func hgetdel(c *Call) error {
	h, err := c.editHash()
	if err != nil {
		return err
	}
	fields, err := parseFields(c.Args[2:], errFieldCount)
	if err != nil {
		return err
	}
	var event string
	c.Reply.Array(len(fields))
	for _, field := range fields {
		if c.replyField(&h, field) {
			h.Delete(field)
			event = "hdel"
		}
	}
	c.saveHashIf(&h, event)
	return nil
}

// fieldOptions are the arguments of HGETEX and HSETEX, which come in any order.
type fieldOptions struct {
	// fields are each followed by a value for HSETEX.
	fields   [][]byte
	deadline int64
	timed    bool
	// untimed is PERSIST for HGETEX and KEEPTTL for HSETEX.
	untimed       bool
	ifNone, ifAll bool
}

func (c *Call) parseFieldOptions(setting bool) (o fieldOptions, err error) {
	untimed, untimedName, perField := "persist", "PERSIST", 1
	if setting {
		untimed, untimedName, perField = "keepttl", "KEEPTTL", 2
	}
	for args := c.Args[2:]; len(args) > 0 && err == nil; {
		option := args[0]
		args = args[1:]
		switch clock, timed := parseClock(option); {
		case is(option, "fields"):
			args, err = o.takeFields(c.Spec, args, perField)
		case (timed || is(option, untimed)) && (o.timed || o.untimed):
			err = errorf("ERR Only one of EX, PX, EXAT, PXAT or %s arguments can be specified", untimedName)
		case timed && len(args) == 0:
			err = Error("ERR missing expire time")
		case timed:
			o.deadline, err = clock.parseDeadline(c, args[0])
			o.timed, args = true, args[1:]
		case is(option, untimed):
			o.untimed = true
		case !setting || (!is(option, "fnx") && !is(option, "fxx")):
			err = errorf("ERR unknown argument: %.128s", option)
		case o.ifNone || o.ifAll:
			err = Error("ERR Only one of FXX or FNX arguments can be specified")
		default:
			o.ifNone, o.ifAll = is(option, "fnx"), is(option, "fxx")
		}
	}
	if err == nil && o.fields == nil {
		err = Error("ERR missing FIELDS argument")
	}
	return o, err
}

// takeFields reads what follows FIELDS, and returns the arguments after that.
func (o *fieldOptions) takeFields(spec *Spec, args [][]byte, perField int) (rest [][]byte, err error) {
	if o.fields != nil {
		return nil, Error("ERR FIELDS keyword specified multiple times")
	}
	if len(args) == 0 {
		return nil, spec.ArityError()
	}
	count, err := parseIntIn(args[0], 1, math.MaxInt32, Error("ERR invalid number of fields"))
	if err != nil {
		return nil, err
	}
	end := 1 + int(count)*perField
	if end > len(args) {
		return nil, Error("ERR wrong number of arguments")
	}
	o.fields = args[1:end]
	return args[end:], nil
}

func hgetex(c *Call) error {
	h, err := c.editHash()
	if err != nil {
		return err
	}
	options, err := c.parseFieldOptions(false)
	if err != nil {
		return err
	}
	var event string
	c.Reply.Array(len(options.fields))
	for _, field := range options.fields {
		switch exists := c.replyField(&h, field); {
		case exists && options.timed:
			_, event = c.expireField(&h, field, options.deadline)
		case exists && options.untimed:
			if old, _ := h.Deadline(field); old != 0 {
				h.SetDeadline(field, 0)
				event = "hpersist"
			}
		}
	}
	c.saveHashIf(&h, event)
	return nil
}

func hsetex(c *Call) error {
	options, err := c.parseFieldOptions(true)
	if err != nil {
		return err
	}
	h, err := c.editHash()
	if err != nil {
		return err
	}
	if !options.allow(&h) {
		c.Reply.Flag(false)
		return nil
	}
	events := append(make([]string, 0, 2), "hset")
	for pairs := options.fields; len(pairs) > 0; pairs = pairs[2:] {
		h.Update(pairs[0], pairs[1])
		if options.timed {
			_, event := c.expireField(&h, pairs[0], options.deadline)
			events = append(events[:1], event)
		} else if !options.untimed {
			h.SetDeadline(pairs[0], 0)
		}
	}
	c.saveHash(&h, events...)
	c.Reply.Flag(true)
	return nil
}

// allow reports whether h meets the condition of FNX or FXX, if there is one.
func (o *fieldOptions) allow(h *hash.Hash) bool {
	for i := 0; i < len(o.fields) && (o.ifNone || o.ifAll); i += 2 {
		if _, exists := h.Get(o.fields[i]); exists != o.ifAll {
			return false
		}
	}
	return true
}
