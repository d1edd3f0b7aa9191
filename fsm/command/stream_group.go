package command

import (
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/stream"
)

func streamGroupRows() []Spec {
	key := []KeyRange{keyAt(2, KeyWrite)}
	return []Spec{
		{Name: "xgroup", Arity: -2, Summary: "Manages consumer groups."},
		{Name: "xgroup|create", Arity: -5, Flags: Write | DenyOOM, KeyAt: key, Run: xgroupCreate,
			Usage: "<key> <group> <id|$> [MKSTREAM] [ENTRIESREAD <count>]", Summary: "Adds a consumer group."},
		{Name: "xgroup|setid", Arity: -5, Flags: Write, KeyAt: key, Run: xgroupSetID,
			Usage: "<key> <group> <id|$> [ENTRIESREAD <count>]", Summary: "Sets the ID after which a group gets entries."},
		{Name: "xgroup|destroy", Arity: 4, Flags: Write, KeyAt: key, Run: xgroupDestroy,
			Usage: "<key> <group>", Summary: "Removes a group, with its consumers and pending entries."},
		{Name: "xgroup|createconsumer", Arity: 5, Flags: Write | DenyOOM, KeyAt: key, Run: xgroupCreateConsumer,
			Usage: "<key> <group> <consumer>", Summary: "Adds a consumer to a group."},
		{Name: "xgroup|delconsumer", Arity: 5, Flags: Write, KeyAt: key, Run: xgroupDelConsumer,
			Usage: "<key> <group> <consumer>", Summary: "Removes a consumer and its pending entries."},
		helpRow("xgroup"),
	}
}

const errGroupNeedsKey Error = "ERR The XGROUP subcommand requires the key to exist. " +
	"Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically."

func errNoGroup(key, group []byte) Error {
	return "NOGROUP No such consumer group '" + Error(cString(group)) + "' for key name '" + Error(cString(key)) + "'"
}

func errNoKeyOrGroup(key, group []byte) Error {
	return "NOGROUP No such key '" + Error(cString(key)) + "' or consumer group '" + Error(cString(group)) + "'"
}

// parseGroupOptions reads what follows the ID in CREATE and SETID.
func (c *Call) parseGroupOptions(creating bool) (entriesRead int64, makeStream bool, err error) {
	entriesRead = stream.Unknown
	for args := c.Args[5:]; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case creating && is(args[0], "mkstream"):
			makeStream = true
		case len(args) > 1 && is(args[0], "entriesread"):
			args = args[1:]
			if entriesRead, err = parseInt(args[0]); entriesRead < stream.Unknown {
				err = Error("ERR value for ENTRIESREAD must be positive or -1")
			}
		default:
			err = c.errSubcommandSyntax("XGROUP")
		}
	}
	return entriesRead, makeStream, err
}

// groupStream looks up the stream that an XGROUP subcommand names.
func (c *Call) groupStream() (*stream.Stream, error) {
	s, err := asStream(c.Edit(c.Args[2], keyspace.Stream))
	if s == nil && err == nil {
		err = errGroupNeedsKey
	}
	return s, err
}

// namedGroup looks up the stream and the group that an XGROUP subcommand names.
func (c *Call) namedGroup() (*stream.Stream, *stream.Group, error) {
	s, err := c.groupStream()
	if err != nil {
		return nil, nil, err
	}
	g := s.Group(c.Args[3])
	if g == nil {
		err = errNoGroup(c.Args[2], c.Args[3])
	}
	return s, g, err
}

func xgroupCreate(c *Call) error {
	const maxArgs = 8
	entriesRead, makeStream, err := c.parseGroupOptions(true)
	if err != nil {
		return err
	}
	s, err := asStream(c.Edit(c.Args[2], keyspace.Stream))
	switch {
	case err != nil:
		return err
	case s == nil && !makeStream:
		return errGroupNeedsKey
	case len(c.Args) > maxArgs:
		return c.errSubcommandSyntax("XGROUP")
	case s == nil:
		s = stream.New()
	}
	last := s.Last
	if !is(c.Args[4], "$") {
		if last, err = parseStreamID(c.Args[4], 0); err != nil {
			return err
		}
	}
	if s.Group(c.Args[3]) != nil {
		return Error("BUSYGROUP Consumer Group name already exists")
	}
	s.AddGroup(string(c.Args[3]), last, entriesRead)
	c.putStream(c.Args[2], s, "xgroup-create")
	c.Reply.OK()
	return nil
}

func xgroupSetID(c *Call) error {
	const maxArgs = 7
	entriesRead, _, err := c.parseGroupOptions(false)
	if err != nil {
		return err
	}
	s, g, err := c.namedGroup()
	if err != nil {
		return err
	}
	if len(c.Args) > maxArgs {
		return c.errSubcommandSyntax("XGROUP")
	}
	last := s.Last
	if !is(c.Args[4], "$") {
		if last, err = parseOpenID(c.Args[4], 0); err != nil {
			return err
		}
	}
	editor := s.EditGroup(g)
	editor.Last, editor.EntriesRead = last, entriesRead
	c.putStream(c.Args[2], s, "xgroup-setid")
	c.Reply.OK()
	return nil
}

func xgroupDestroy(c *Call) error {
	s, err := c.groupStream()
	if err != nil {
		return err
	}
	g := s.Group(c.Args[3])
	if g != nil {
		s.RemoveGroup(g)
		c.putStream(c.Args[2], s, "xgroup-destroy")
	}
	c.Reply.Flag(g != nil)
	return nil
}

func xgroupCreateConsumer(c *Call) error {
	s, g, err := c.namedGroup()
	if err != nil {
		return err
	}
	_, known := g.Consumer(c.Args[4])
	if !known {
		c.seeConsumer(c.Args[2], s.EditGroup(g), c.Args[4])
		c.Update(c.Args[2], streamValue(s))
	}
	c.Reply.Flag(!known)
	return nil
}

func xgroupDelConsumer(c *Call) error {
	s, g, err := c.namedGroup()
	if err != nil {
		return err
	}
	consumer, known := g.Consumer(c.Args[4])
	if known {
		s.EditGroup(g).RemoveConsumer(consumer.Name)
		c.putStream(c.Args[2], s, "xgroup-delconsumer")
	}
	c.Reply.Count(consumer.Pending)
	return nil
}
