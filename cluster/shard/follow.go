package shard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/slots"
)

const (
	followInterval = 250 * time.Millisecond
	reopenPause    = time.Second
	// amendTimeout bounds one try at a change of the layout.
	amendTimeout = 5 * time.Second
	folderFormat = "%d-%d"
)

// follower is the state of the goroutine that opens and drops replicas.
type follower struct {
	// lost has the node's replicas whose data is gone or damaged, with the cause.
	lost map[group.ReplicaID]error
	// retryAt is when to open replicas again after a failure.
	retryAt   time.Time
	complaint string
	// tidied is the state for which folders were last removed.
	tidied *meta.State
}

// Start opens the replicas that the layout gives this node. From then on it opens
// and drops them as the layout changes, and no replica's failure stops the node.
func (h *Host) Start() error {
	h.follower.lost = map[group.ReplicaID]error{}
	if err := h.openNew(h.Meta.State()); err != nil {
		return err
	}
	h.following.Go(h.follow)
	return nil
}

func (h *Host) follow() {
	for f := &h.follower; ; {
		state := h.Meta.State()
		h.dropOld(state)
		if time.Now().After(f.retryAt) {
			h.complain(errors.Join(h.removeFolders(state), h.openNew(state)))
		}
		h.renewLost()
		select {
		case <-h.ctx.Done():
			return
		case <-state.Changed():
		case <-time.After(followInterval):
		}
	}
}

func (h *Host) complain(err error) {
	f := &h.follower
	if err == nil {
		f.complaint = ""
		return
	}
	if f.retryAt = time.Now().Add(reopenPause); f.complaint != err.Error() {
		f.complaint = err.Error()
		h.Logger.Error("cannot run all of this node's replicas, and will keep trying", "error", err)
	}
}

// dropOld closes the replicas that have failed, or are no longer this node's.
func (h *Host) dropOld(state *meta.State) {
	for id, r := range h.all() {
		shard, _ := state.Shard(id)
		switch self, err := r.group.Self(), r.group.Err(); {
		case !slices.Contains(shard.Replicas, self):
			r.logger.Info("dropping a replica that is no longer this node's")
		case group.IsDamage(err):
			h.noteLost(state, shard, err)
		case err != nil:
			h.follower.retryAt = time.Now().Add(reopenPause)
		default:
			continue
		}
		h.setReplica(id, nil)
		if err := r.close(); err != nil {
			r.logger.Warn("a replica did not close cleanly", "error", err)
		}
	}
}

// openNew never starts a replica empty twice: it would forget its votes and
// entries. So a replica is marked as opened once it has files or, if it is to
// have none, before it starts.
func (h *Host) openNew(state *meta.State) error {
	opened := h.Meta.Opened()
	shards := slices.DeleteFunc(slices.Clone(state.Shards), func(shard meta.Shard) bool {
		self, here := shard.ReplicaOn(h.links.Self())
		return !here || h.all()[shard.ID] != nil || h.follower.lost[self] != nil
	})
	var failures []error
	for _, shard := range shards {
		self, _ := shard.ReplicaOn(h.links.Self())
		folder := h.folder(shard.ID, self)
		if files, err := os.ReadDir(folder); self.Placement <= opened && len(files) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
			h.noteLost(state, shard, fmt.Errorf("%s is missing or empty", folder))
			continue
		}
		if state.Memory {
			if err := h.Meta.MarkOpened(state.Placements); err != nil {
				return err
			}
		}
		switch r, err := openReplica(h, shard); {
		case group.IsDamage(err):
			h.noteLost(state, shard, err)
		case err != nil:
			failures = append(failures, fmt.Errorf("shard %d: %w", shard.ID, err))
		default:
			h.setReplica(shard.ID, r)
		}
	}
	if len(shards) == 0 || len(failures) > 0 {
		return errors.Join(failures...)
	}
	return h.Meta.MarkOpened(state.Placements)
}

func (h *Host) noteLost(state *meta.State, shard meta.Shard, cause error) {
	self, _ := shard.ReplicaOn(h.links.Self())
	h.follower.lost[self] = cause
	switch log := h.Logger.With("shard", shard.ID); {
	case state.Memory:
		log.Info("a replica's data ended with the last run, and is filled again")
	case canSpare(&state.Layout, shard, self):
		log.Error("a replica has lost its data, and is rebuilt from the others", "error", cause)
	default:
		log.Error("a replica has lost its data, and too few others are left to rebuild it; restore its files, or see `flotilla recover`", "error", cause)
	}
}

// canSpare reports whether a shard goes on without one of its replicas.
func canSpare(layout *meta.Layout, shard meta.Shard, replica group.ReplicaID) bool {
	voters := shard.Voters()
	return layout.MayCarryOn(shard) || !slices.Contains(voters, replica) || 2*(len(shard.Lost)+1) < len(voters)
}

// renewLost asks for an empty replica in place of each that has lost its data.
func (h *Host) renewLost() {
	lost, state := h.follower.lost, h.Meta.State()
	maps.DeleteFunc(lost, func(id group.ReplicaID, _ error) bool {
		return !slices.ContainsFunc(state.Shards, func(s meta.Shard) bool { return slices.Contains(s.Replicas, id) })
	})
	if len(lost) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(h.ctx, amendTimeout)
	defer cancel()
	_ = h.Meta.Amend(ctx, func(l *meta.Layout) error { // tried again for as long as any is listed
		for _, shard := range l.Shards {
			if self, _ := shard.ReplicaOn(h.links.Self()); lost[self] != nil && canSpare(l, shard, self) {
				l.RenewReplica(shard.ID, self)
			}
		}
		return nil
	})
}

func (h *Host) setReplica(shard slots.Shard, r *replica) {
	replicas := maps.Clone(h.all())
	if replicas[shard] = r; r == nil {
		delete(replicas, shard)
	}
	h.replicas.Store(&replicas)
}

func (h *Host) folder(shard slots.Shard, self group.ReplicaID) string {
	return filepath.Join(h.Dir, fmt.Sprintf(folderFormat, shard, self.Placement))
}

// removeFolders deletes the files of former replicas. Damaged ones stay until
// their replica has been rebuilt.
func (h *Host) removeFolders(state *meta.State) error {
	if state == h.follower.tidied {
		return nil
	}
	entries, err := os.ReadDir(h.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		var id slots.Shard
		former := group.ReplicaID{Node: h.links.Self()}
		_, _ = fmt.Sscanf(entry.Name(), folderFormat, &id, &former.Placement) // the name is compared below
		shard, _ := state.Shard(id)
		folder := h.folder(id, former)
		if filepath.Base(folder) == entry.Name() && former.Placement <= state.Placements && !slices.Contains(slices.Concat(shard.Replicas, shard.Lost), former) {
			err = errors.Join(err, os.RemoveAll(folder))
		}
	}
	h.follower.tidied = state
	return err
}

// CaughtUp reports whether any former self has retired, and each of the node's
// replicas votes and has applied what its leader had committed a moment ago.
func (h *Host) CaughtUp() bool {
	state := h.Meta.State()
	for _, shard := range state.Shards {
		self, here := shard.ReplicaOn(h.links.Self())
		if r := h.all()[shard.ID]; here && (r == nil || r.group.Self() != self || slices.Contains(shard.Joining, self) || !r.group.CaughtUp()) {
			return false
		}
	}
	return !slices.ContainsFunc(state.Members, func(m meta.Member) bool { return m.Successor == h.links.Self() })
}
