package command

import (
	"math"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

func expireRows() []Spec {
	const setting, telling = Write | Fast, ReadOnly | Fast
	return []Spec{
		{Name: "expire", Arity: -3, Flags: setting, KeyAt: oneKey(KeyWrite), Run: clock{1000, true}.setExpiry,
			Summary: "Makes a key expire after some seconds."},
		{Name: "pexpire", Arity: -3, Flags: setting, KeyAt: oneKey(KeyWrite), Run: clock{1, true}.setExpiry,
			Summary: "Makes a key expire after some milliseconds."},
		{Name: "expireat", Arity: -3, Flags: setting, KeyAt: oneKey(KeyWrite), Run: clock{1000, false}.setExpiry,
			Summary: "Makes a key expire at a Unix time in seconds."},
		{Name: "pexpireat", Arity: -3, Flags: setting, KeyAt: oneKey(KeyWrite), Run: clock{1, false}.setExpiry,
			Summary: "Makes a key expire at a Unix time in milliseconds."},
		{Name: "persist", Arity: 2, Flags: setting, KeyAt: oneKey(KeyWrite), Run: persist,
			Summary: "Stops a key from expiring."},
		{Name: "ttl", Arity: 2, Flags: telling, KeyAt: oneKey(KeyRead), Run: clock{1000, true}.tellExpiry,
			Summary: "Returns the seconds that a key has left."},
		{Name: "pttl", Arity: 2, Flags: telling, KeyAt: oneKey(KeyRead), Run: clock{1, true}.tellExpiry,
			Summary: "Returns the milliseconds that a key has left."},
		{Name: "expiretime", Arity: 2, Flags: telling, KeyAt: oneKey(KeyRead), Run: clock{1000, false}.tellExpiry,
			Summary: "Returns the Unix time in seconds at which a key expires."},
		{Name: "pexpiretime", Arity: 2, Flags: telling, KeyAt: oneKey(KeyRead), Run: clock{1, false}.tellExpiry,
			Summary: "Returns the Unix time in milliseconds at which a key expires."},
	}
}

// clock is a way in which commands give and take times.
type clock struct {
	unitMillis int64
	relative   bool
}

func parseClock(arg []byte) (k clock, ok bool) {
	switch {
	case is(arg, "ex"), is(arg, "exat"):
		return clock{1000, len(arg) == 2}, true
	case is(arg, "px"), is(arg, "pxat"):
		return clock{1, len(arg) == 2}, true
	default:
		return k, false
	}
}

func (k clock) origin(c *Call) int64 {
	if k.relative {
		return c.Now()
	}
	return 0
}

// parseKeyDeadline reads a time of at least lowest units, as Unix milliseconds.
func (k clock) parseKeyDeadline(c *Call, arg []byte, lowest int64) (int64, error) {
	switch n, err := parseInt(arg); {
	case err != nil:
		return 0, err
	case n < lowest || n > (math.MaxInt64-k.origin(c))/k.unitMillis:
		return 0, errorf("ERR invalid expire time in '%s' command", c.Spec.Name)
	default:
		return k.origin(c) + n*k.unitMillis, nil
	}
}

// expiryTests are the options of EXPIRE and HEXPIRE.
type expiryTests struct{ nx, xx, gt, lt bool }

// add takes in an option, and reports whether it is one.
func (t *expiryTests) add(arg []byte) bool {
	switch {
	case is(arg, "nx"):
		t.nx = true
	case is(arg, "xx"):
		t.xx = true
	case is(arg, "gt"):
		t.gt = true
	case is(arg, "lt"):
		t.lt = true
	default:
		return false
	}
	return true
}

func parseExpiryTests(args [][]byte) (t expiryTests, err error) {
	for _, arg := range args {
		if !t.add(arg) {
			return t, errorf("ERR Unsupported option %s", cString(arg))
		}
	}
	switch {
	case t.nx && (t.xx || t.gt || t.lt):
		err = Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case t.gt && t.lt:
		err = Error("ERR GT and LT options at the same time are not compatible")
	}
	return t, err
}

// allow reports whether deadline may replace old, which is 0 for never.
func (t expiryTests) allow(old, deadline int64) bool {
	if old == 0 {
		return !t.xx && !t.gt
	}
	return !t.nx && (!t.gt || deadline > old) && (!t.lt || deadline < old)
}

func (k clock) setExpiry(c *Call) error {
	tests, err := parseExpiryTests(c.Args[3:])
	if err != nil {
		return err
	}
	deadline, err := k.parseKeyDeadline(c, c.Args[2], math.MinInt64/k.unitMillis)
	if err != nil {
		return err
	}
	e := c.Peek(c.Args[1])
	allowed := e.Exists() && tests.allow(e.Deadline, deadline)
	if allowed {
		c.expireKey(c.Args[1], deadline)
	}
	c.Reply.Flag(allowed)
	return nil
}

// expireKey gives an existing key a deadline, or deletes it if that has come.
func (c *Call) expireKey(key []byte, deadline int64) {
	if deadline <= c.Now() {
		c.deleteKey(key)
		return
	}
	c.SetDeadline(key, deadline)
	c.Notify(keyspace.ClassGeneric, "expire", key)
}

// persistKey clears a key's deadline, and reports whether it had one.
func (c *Call) persistKey(key []byte) bool {
	if c.Peek(key).Deadline == 0 {
		return false
	}
	c.SetDeadline(key, 0)
	c.Notify(keyspace.ClassGeneric, "persist", key)
	return true
}

func persist(c *Call) error {
	c.Reply.Flag(c.persistKey(c.Args[1]))
	return nil
}

func (k clock) tellExpiry(c *Call) error {
	const missing, persistent = -2, -1
	switch e := c.Inspect(c.Args[1]); {
	case !e.Exists():
		c.Reply.Int(missing)
	case e.Deadline == 0:
		c.Reply.Int(persistent)
	default:
		millis := uint64(e.Deadline-k.origin(c)) + uint64(k.unitMillis/2)
		c.Reply.Int(int64(millis / uint64(k.unitMillis)))
	}
	return nil
}
