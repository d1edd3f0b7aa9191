package fsm

import (
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// prefetchKeys is how many commands' cache misses overlap.
const prefetchKeys = 32

// Runner is the working memory of one goroutine that runs commands.
type Runner struct {
	Decoder Decoder

	hits, misses int
	changes      int
	executor     command.Executor
	refs         [prefetchKeys]keyspace.KeyRef
	seed         uint64
	restriction  restriction
}

// Events returns the key misses that the last Read was to record.
func (r *Runner) Events() []keyspace.Event { return r.executor.Gate().Events() }

// Reading is how a read goes.
type Reading struct {
	Now  int64
	Seed uint64
	// Limit is the number of commands that precede a locked key.
	Limit int
	// Events are the kinds to record.
	Events keyspace.EventKind
}

// Read runs read-only commands and adds to result. It changes nothing, so any
// number may run at once, each with a Runner of its own.
func (m *Machine) Read(r *Runner, run *Run, how Reading, result *Result) {
	r.executor.Bind(m.store, true)
	r.executor.Gate().ClearEvents()
	r.executor.Gate().RecordEvents(how.Events)
	r.seed, result.AsOf = how.Seed, m.ledger.Entries
	switch {
	case run.Since == 0:
		m.execute(r, run, how.Limit, how.Now, result)
	case how.Limit < len(run.Commands) || m.changedSince(run):
		result.Stop = Changed
	}
}

// TakeCounts returns and clears the numbers of keys that reads found and missed.
func (r *Runner) TakeCounts() (hits, misses int) {
	hits, misses = r.hits, r.misses
	r.hits, r.misses = 0, 0
	return hits, misses
}

// TakeCounts is Runner.TakeCounts for reads in the log.
func (m *Machine) TakeCounts() (hits, misses int) { return m.runner.TakeCounts() }

// TakeChanges returns and clears the number of commands that changed something.
func (m *Machine) TakeChanges() (changes int) {
	changes, m.runner.changes = m.runner.changes, 0
	return changes
}

func (m *Machine) changedSince(run *Run) bool {
	for i := range run.Commands {
		c := &run.Commands[i]
		for k := range c.Keys {
			if m.changedAt[c.KeySlot(k)] > run.Since {
				return true
			}
		}
	}
	return m.allChangedAt > run.Since
}

// Owns reports whether the shard owns every key of c.
func (m *Machine) Owns(c *Command) bool {
	for i := range c.Keys {
		if !m.owned.Has(c.KeySlot(i)) {
			return false
		}
	}
	return true
}

func (m *Machine) execute(r *Runner, run *Run, limit int, now int64, result *Result) {
	commands := run.Commands[:limit]
	r.restriction.atRun = m.store.Growth()
	for i := range commands {
		if i%prefetchKeys == 0 && len(commands)-i > 1 {
			m.prefetch(r, run.DB, commands[i:min(i+prefetchKeys, limit)])
		}
		if result.Stop = m.executeOne(r, &commands[i], run, now, result); result.Stop != Done {
			return
		}
	}
	if limit < len(run.Commands) {
		result.Stop = Locked
	}
}

func (m *Machine) executeOne(r *Runner, c *Command, run *Run, now int64, result *Result) Stop {
	switch {
	case len(result.Replies.Buf) >= RoundReplyBytes:
		return Full
	case c.Spec.Run == nil:
		return Elsewhere
	case !m.Owns(c), len(c.Keys) == 0 && !m.serves(c, run.Share):
		return Moved
	case r.restriction.defers(c, m.store):
		return Full
	}
	if err := r.restriction.Refusal(c, m.store); err != nil {
		result.Replies.Error(err.Error())
		result.EndReply()
		return Done
	}
	r.seed++
	request := c.Request(run.DB, now, r.seed)
	request.NoTouch = run.NoTouch
	report := m.run(r, c, &request, &result.Replies)
	if report.NeedsLog {
		return NeedsLog
	}
	if report.Changed {
		m.stamp(c)
		r.changes++
	}
	r.hits += report.Hits
	r.misses += report.Misses
	result.EndReply()
	return Done
}

func (m *Machine) prefetch(r *Runner, db int, commands []Command) {
	refs := r.refs[:0]
	for i := range commands {
		if c := &commands[i]; len(c.Keys) > 0 {
			refs = append(refs, keyspace.KeyRef{DB: db, Slot: c.Slot, Key: c.Key(0)})
		}
	}
	m.store.Prefetch(refs)
	clear(refs)
}
