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
			Differs: []string{"Reads are not replicated, so a new leader knows only of writes. The count wraps after 18 hours, as it has 16 bits."}},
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

func objectIdleTime(c *Call, key []byte, _ keyspace.Entry) { c.Reply.Int(c.IdleSeconds(key)) }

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
