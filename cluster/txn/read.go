package txn

import (
	"slices"
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/cluster/route"
	"github.com/flotilla-cache/flotilla/cluster/spread"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
)

// readUnlocked answers plain reads without locks, if nothing gets in the way.
//
// It reads at every shard, and then asks each whether the keys have changed or
// been locked since. If not, all held those values at the moment between the two
// rounds. KEYS and DBSIZE, outside a transaction, promise no such moment.
func (c *Coordinator) readUnlocked(p *protocol.Program, out *protocol.Outcome) bool {
	blocks := !p.Atomic && p.Commands[0].Spec.Is(command.Blocking)
	if blocks || len(p.Watch.Keys) > 0 || !program.ReadOnly(p.Commands) {
		return false
	}
	plan := spread.NewPlan(p.Commands, c.Router.Slots())
	sweeps := slices.ContainsFunc(p.Commands, func(c fsm.Command) bool { return spread.Sweeps(&c) })
	if plan == nil || sweeps && p.Atomic {
		return false
	}
	reads := make([]route.Ticket, 2*len(plan.Shares))
	reads, checks := reads[:len(plan.Shares)], reads[len(plan.Shares):]
	if !c.readShares(p, plan, reads, nil) || !sweeps && len(plan.Shares) > 1 && !c.readShares(p, plan, checks, reads) {
		return false
	}
	for i, share := range plan.Shares {
		share.Result = &reads[i].Outcome.Result
	}
	for i := range p.Commands {
		plan.Reply(i, &out.Replies)
		out.EndReply()
	}
	return true
}

// readShares reads every share or, given earlier reads, checks that they still hold.
func (c *Coordinator) readShares(p *protocol.Program, plan *spread.Plan, tickets, earlier []route.Ticket) bool {
	var done sync.WaitGroup
	for i, share := range plan.Shares {
		run := fsm.Run{DB: p.DB, Version: p.Version, NoTouch: p.NoTouch, Client: p.Client, Share: plan.Slots.Share(share.Shard), Commands: share.Commands}
		if earlier != nil {
			run.Since = earlier[i].Outcome.AsOf
		}
		c.Router.To(share.Shard).Read(&run, &tickets[i], &done)
	}
	done.Wait()
	for i := range tickets {
		if tickets[i].Outcome.Stop != fsm.Done {
			return false
		}
	}
	return true
}
