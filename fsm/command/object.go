package command

import "github.com/flotilla-cache/flotilla/fsm/keyspace"

func objectRows() []Spec {
	key := []KeyRange{keyAt(2, KeyInspect)}
	return []Spec{
		{Name: "object", Arity: -2, Summary: "Tells how a key is stored."},
		{Name: "object|encoding", Arity: 3, Flags: ReadOnly, KeyAt: key, Run: inspecting(objectEncoding), Usage: "<key>",
			Summary: "Returns Redis's name for the form of a key's value.",
			Differs: []string{"The name is that of the nearest form in Redis, whose own forms are not used. " +
				"A string's follows from its content alone, so a short one is not `raw` after APPEND or SETRANGE."}},
		{Name: "object|refcount", Arity: 3, Flags: ReadOnly, KeyAt: key, Run: inspecting(objectRefcount), Usage: "<key>",
			Summary: "Returns how many keys share a key's value.",
			Differs: []string{"It is always 1, since small integers are stored in place and not shared."}},
		{Name: "object|idletime", Arity: 3, Flags: ReadOnly, KeyAt: key, Run: inspecting(objectIdleTime), Usage: "<key>",
			Summary: "Returns the seconds since a key was last used.",
			Differs: []string{"Reads are not logged, so a new leader knows of them only roughly, and only once an LRU policy has filled half of its memory. " +
				"The count is in whole minutes after four hours and stops at 180 days, as it has few bits."}},
		{Name: "object|freq", Arity: 3, Flags: ReadOnly, KeyAt: key, Run: inspecting(objectFrequency), Usage: "<key>",
			Summary: "Returns the logarithmic counter of a key's uses, under an LFU policy."},
		helpRow("object"),

		{Name: "memory", Arity: -2, Group: GroupServer, Summary: "Reports on memory."},
		{Name: "memory|usage", Arity: -3, Flags: ReadOnly, KeyAt: key, Run: memoryUsage, Usage: "<key> [SAMPLES <count>]",
			Summary: "Returns the bytes that a key and its value take on one replica.",
			Differs: []string{"The figure is for Flotilla's own layout. SAMPLES is checked and then ignored, since every value keeps count of its size."}},
		helpRow("memory"),
	}
}

// inspecting returns a handler that tells about the key after a subcommand, or
// replies null if it is missing.
func inspecting(tell func(c *Call, key []byte, e keyspace.Entry)) Handler {
	return func(c *Call) error {
		if e := c.Inspect(c.Args[2]); e.Exists() {
			tell(c, c.Args[2], e)
		} else {
			c.Reply.Null()
		}
		return nil
	}
}

func objectEncoding(c *Call, _ []byte, e keyspace.Entry) { c.Reply.BulkString(c.Encoding(e.Value)) }

func objectRefcount(c *Call, _ []byte, _ keyspace.Entry) { c.Reply.Int(1) }

const policyCaveat = " Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust."

func objectIdleTime(c *Call, key []byte, _ keyspace.Entry) {
	if c.Policy().CountsUses() {
		c.Reply.Error("ERR An LFU maxmemory policy is selected, idle time not tracked." + policyCaveat)
	} else {
		c.Reply.Int(c.IdleSeconds(key))
	}
}

func objectFrequency(c *Call, key []byte, _ keyspace.Entry) {
	if c.Policy().CountsUses() {
		c.Reply.Count(int(c.Usage(key).Frequency(c.Now())))
	} else {
		c.Reply.Error("ERR An LFU maxmemory policy is not selected, access frequency not tracked." + policyCaveat)
	}
}

func memoryUsage(c *Call) error {
	for args := c.Args[3:]; len(args) > 0; args = args[2:] {
		if len(args) < 2 || !is(args[0], "samples") {
			return errSyntax
		}
		if samples, err := parseInt(args[1]); err != nil {
			return err
		} else if samples < 0 {
			return errSyntax
		}
	}
	if e := c.Peek(c.Args[2]); e.Exists() {
		c.Reply.Count(keyspace.Footprint(c.Args[2], e))
	} else {
		c.Reply.Null()
	}
	return nil
}
