package steward

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/placement"
)

// ErrUnsafe marks a removal that was refused, and changed nothing.
var ErrUnsafe = errors.New("cannot remove")

const (
	// progressWait is how long Remove waits for the removal to end.
	progressWait = time.Second
	memoryPause  = 20 * time.Millisecond
)

// Remove starts to drain the member with a name, unless that has begun, and says
// how far it has come after a moment. Any node may call it. Removals that start
// together are judged one after the other, each with those before it in mind.
func (s *Steward) Remove(name string) (removed bool, replicas int, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), stepTimeout)
	defer cancel()
	state := s.Meta.State()
	member, found := state.Named(name)
	if !found {
		names := slices.Compact(slices.Sorted(slices.Values(meta.Names(state.Members))))
		return false, 0, fmt.Errorf("no member is named %q; the members are %s", name, strings.Join(names, ", "))
	}
	// If its outcome is unknown, the caller's next call tries again.
	if err := s.dismiss(ctx, member.ID); err != nil && !errors.Is(err, meta.ErrUncertain) {
		return false, 0, err
	}
	for patience := time.After(progressWait); ; {
		state = s.Meta.State()
		if _, listed := state.Member(member.ID); !listed {
			return true, 0, nil
		}
		select {
		case <-state.Changed():
		case <-patience:
			return false, state.ReplicasOn(member.ID), nil
		}
	}
}

func (s *Steward) dismiss(ctx context.Context, id peer.NodeID) error {
	// A node that has just started or joined must not be taken for one without memory.
	for ctx.Err() == nil && !s.knowsMemory() {
		time.Sleep(memoryPause)
	}
	return s.Meta.Amend(ctx, func(l *meta.Layout) error {
		member, listed := l.Member(id)
		if !listed || member.Leaving {
			return nil
		}
		if err := placement.CheckRemoval(l, s.observe(), id); err != nil {
			return fmt.Errorf("%w %s: %w", ErrUnsafe, member.Name, err)
		}
		l.Dismiss(id)
		return nil
	})
}

func (s *Steward) knowsMemory() bool {
	memory := s.Memory()
	return memory == nil || !slices.ContainsFunc(s.Meta.Members(), func(m meta.MemberStatus) bool {
		return m.Connected && !m.Dataless && !m.Outgoing() && memory.Budgets[m.ID] == 0
	})
}

// Drain removes this node, and returns once it is no member any more. If ctx ends
// after the removal has begun, that goes on without this call. Either way, the
// data directory can later start as a new node.
func (s *Steward) Drain(ctx context.Context) error {
	if err := s.Meta.Sync(ctx); err != nil {
		return err
	}
	if err := s.dismiss(ctx, s.Meta.Self()); err != nil {
		return err
	}
	if err := s.Meta.AllowReturn(); err != nil {
		return err
	}
	select {
	case <-s.Meta.Dismissed():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
