package command

import "github.com/flotilla-cache/flotilla/fsm/keyspace"

func stringRows() []Spec {
	return []Spec{
		{Name: "get", Arity: 2, Flags: ReadOnly | Fast, KeyAt: oneKey(KeyRead), Run: get,
			Summary: "Returns a string."},
		{Name: "append", Arity: 3, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: appendString,
			Summary: "Adds bytes to the end of a string."},
	}
}

func get(c *Call) error {
	v, err := c.Read(c.Args[1], keyspace.String)
	if err != nil {
		return err
	}
	if v.Exists() {
		c.Reply.Bulk(v.Packed)
	} else {
		c.Reply.Null()
	}
	return nil
}

func appendString(c *Call) error {
	key := c.Args[1]
	v, err := c.Edit(key, keyspace.String)
	if err != nil {
		return err
	}
	text := append(append(c.Scratch(), v.Packed...), c.Args[2]...)
	c.Put(key, keyspace.Value{Type: keyspace.String, Packed: text})
	c.Notify(keyspace.ClassString, "append", key)
	c.Reply.Count(len(text))
	return nil
}
