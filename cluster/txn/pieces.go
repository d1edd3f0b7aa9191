package txn

import (
	"bytes"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// The commands here cost the same on a million elements as on ten, as they are
// put together from commands on one key each.

func (x crossing) firstKey(c *fsm.Command) (*command.Wait, error) {
	first, last := c.Keys[0].Index, c.Keys[len(c.Keys)-1].Index
	args := slices.Concat(c.Args[:first+1], c.Args[last+1:])
	if _, err := x.Table.Lookup(args); err != nil {
		// The keys have swallowed a required word. The handler says so before it reads any.
		return nil, x.gather(c)
	}
	if c.Spec.KeyAt[0].Counted {
		args[first-1] = []byte("1")
	}
	for i := 0; ; i++ {
		args[first] = c.Key(i)
		if o, err := x.do(protocol.Execute, c.Spec, args); err != nil || !o.null() || i == len(c.Keys)-1 {
			return x.answer(o, err)
		}
	}
}

func (x crossing) perStream(c *fsm.Command) (wait *command.Wait, err error) {
	first, count := c.Keys[0].Index, len(c.Keys)
	alone := func(action protocol.Action, i int) (outcome, error) {
		return x.do(action, c.Spec, append(c.Args[:first:first], c.Key(i), c.Args[first+count+i]))
	}
	// An error at a later stream must leave the earlier ones as they were.
	for i := 1; i < count && c.Spec.Is(command.Write); i++ {
		if o, err := alone(protocol.Rehearse, i); err != nil || o.failed() {
			if earliest, err := alone(protocol.Rehearse, 0); err != nil || earliest.failed() {
				return x.answer(earliest, err)
			}
			return x.answer(o, err)
		}
	}
	start, served, retryArgs := x.out.Mark(), 0, slices.Clone(c.Args)
	for i := range count {
		o, err := alone(protocol.Execute, i)
		switch {
		case err != nil || o.failed():
			x.out.Rewind(start)
			return x.answer(o, err)
		case !o.null():
			served += spread.Splice(o.reply, x.out)
		case o.wait != nil:
			if wait = o.wait; len(wait.RetryArgs) > 0 {
				retryArgs[first+count+i] = wait.RetryArgs[first+1]
			}
		}
	}
	switch {
	case served == 0:
		if x.out.NullArray(); wait != nil {
			wait.RetryArgs = retryArgs
		}
		return wait, nil
	case x.out.RESP3():
		x.out.Wrap(start, (*resp.Writer).Map, served)
	default:
		x.out.Wrap(start, (*resp.Writer).Array, served)
	}
	return nil, nil
}

// moveElement first rehearses the move within the source, which checks the
// arguments and finds the element.
func (x crossing) moveElement(c *fsm.Command) (*command.Wait, error) {
	source, target := c.Key(0), c.Key(1)
	within := slices.Clone(c.Args)
	within[c.Keys[1].Index] = source
	found, err := x.do(protocol.Rehearse, c.Spec, within)
	if err != nil || found.failed() || found.null() {
		return x.answer(found, err)
	}
	pop, push := "rpop", "lpush"
	if namesEnds := len(c.Args) > 4; namesEnds {
		if bytes.EqualFold(c.Args[3], []byte("left")) {
			pop = "lpop"
		}
		if bytes.EqualFold(c.Args[4], []byte("right")) {
			push = "rpush"
		}
	}
	if pushed, err := x.call(push, target, spread.Parse(found.reply).Text); err != nil || pushed.failed() {
		return x.answer(pushed, err)
	}
	return x.answer(x.call(pop, source))
}

func (x crossing) moveMember(c *fsm.Command) error {
	source, target, member := c.Key(0), c.Key(1), c.Args[3]
	none := func(o outcome) bool { return o.failed() || spread.Parse(o.reply).Int == 0 }
	o, err := x.call("scard", source)
	if err == nil && !none(o) {
		if o, err = x.call("scard", target); err == nil && !o.failed() {
			if o, err = x.call("srem", source, member); err == nil && !none(o) {
				_, err = x.call("sadd", target, member)
			}
		}
	}
	x.out.Raw(o.reply)
	return err
}
