package txn

import (
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

// Now implements program.Space.
func (a *attempt) Now() int64 { return a.now }

// Run implements program.Space. It ships commands, not collections, wherever the
// command's row says how.
func (a *attempt) Run(c *fsm.Command, db int, out *resp.Writer) (*command.Wait, error) {
	x := crossing{a, db, out}
	a.exempt = a.program.Exempt || !c.Spec.Is(command.DenyOOM) && c.Spec.Group != command.GroupIDs
	if plan := spread.NewPlan([]fsm.Command{*c}, a.slots); plan != nil {
		return x.planned(plan)
	}
	switch c.Spec.Spread {
	case command.AnyShard:
		return nil, x.anyShard(c)
	case command.FirstKey:
		return x.firstKey(c)
	case command.PerStream:
		return x.perStream(c)
	case command.MoveElement:
		return x.moveElement(c)
	case command.MoveMember:
		return nil, x.moveMember(c)
	default:
		return nil, x.gather(c)
	}
}

// crossing is one command on its way over several shards.
type crossing struct {
	*attempt
	db  int
	out *resp.Writer
}

// outcome is what became of a command at one shard.
type outcome struct {
	reply []byte
	wait  *command.Wait
}

func (o outcome) failed() bool { return spread.IsError(o.reply) }
func (o outcome) null() bool   { return spread.IsNull(o.reply) }

// at runs a command in a shard.
func (x crossing) at(shard slots.Shard, action protocol.Action, c fsm.Command) (outcome, error) {
	reply, err := x.step(shard, &work{Step: protocol.Step{Action: action}, db: x.db, commands: []fsm.Command{c}}, x.out.Version)
	if err != nil {
		return outcome{}, err
	}
	return outcome{reply.Reply(0), reply.Wait}, nil
}

// do runs a command whose keys are in one shard.
func (x crossing) do(action protocol.Action, spec *command.Spec, args [][]byte) (outcome, error) {
	c := fsm.NewCommand(spec, args, nil)
	return x.at(x.slots.Owner(c.Slot), action, c)
}

// call executes the command with a name.
func (x crossing) call(name string, args ...[]byte) (outcome, error) {
	return x.do(protocol.Execute, x.Table.Named(name), append([][]byte{[]byte(name)}, args...))
}

// answer makes an outcome that of the whole command.
func (x crossing) answer(o outcome, err error) (*command.Wait, error) {
	x.out.Raw(o.reply)
	return o.wait, err
}

func (x crossing) planned(plan *spread.Plan) (wait *command.Wait, err error) {
	for _, share := range plan.Shares {
		reply, err := x.step(share.Shard, &work{db: x.db, commands: share.Commands}, x.out.Version)
		if err != nil {
			return nil, err
		}
		share.Result, wait = &reply.Result, reply.Wait
	}
	plan.Reply(0, x.out)
	return wait, nil
}

func (x crossing) anyShard(c *fsm.Command) error {
	reply, err := spread.FirstAnswer(x.slots, func(shard slots.Shard) ([]byte, error) {
		o, err := x.at(shard, protocol.Execute, *c)
		return o.reply, err
	})
	x.out.Raw(reply)
	return err
}
