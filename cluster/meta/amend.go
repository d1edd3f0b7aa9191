package meta

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// Amend changes the layout. edit gets a copy of the latest one that this node
// knows, and runs again if another change comes first. If edit fails or changes
// nothing, neither does Amend, whose other errors are those of Update.
func (c *Cluster) Amend(ctx context.Context, edit func(*Layout) error) error {
	for {
		before := &c.State().Layout
		after := before.Clone()
		if err := edit(after); err != nil || reflect.DeepEqual(before, after) {
			return err
		}
		if _, err := after.slotMap(); err != nil {
			return err
		}
		if err := c.submit(ctx, []Change{{op: opAmend, amendment: amendmentOf(before, after)}}); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// conclusion reports work that a shard's leader has done. Unlike an amendment it
// fits any layout, so however many come at once, none has to be sent twice.
type conclusion struct {
	Move    uint64        `json:"move,omitempty"`
	Moved   []slots.Range `json:"moved,omitempty"`
	Settled *Shard        `json:"settled,omitempty"`
}

// FinishMove commits Layout.FinishMove. Its errors are those of Update.
func (c *Cluster) FinishMove(ctx context.Context, id uint64, moved []slots.Range) error {
	return c.submit(ctx, []Change{{op: opConclude, conclusion: &conclusion{Move: id, Moved: moved}}})
}

// SettleReplicas commits Layout.SettleReplicas. Its errors are those of Update.
func (c *Cluster) SettleReplicas(ctx context.Context, asked Shard) error {
	return c.submit(ctx, []Change{{op: opConclude, conclusion: &conclusion{Settled: &asked}}})
}

// conclude changes a state that is still being made.
func (s *State) conclude(c *conclusion) {
	s.Layout = *s.Clone()
	if s.Version++; c.Settled != nil {
		s.SettleReplicas(*c.Settled)
		return
	}
	if s.FinishMove(c.Move, c.Moved); s.Epoch != s.Slots.Epoch() {
		s.Slots, _ = s.slotMap() // the slots that one shard gains, another loses
	}
}

// amendment is what differs between a version of the layout and the next.
type amendment struct {
	Version    uint64   `json:"version"`
	Members    []Member `json:"members,omitempty"` // all, or none if none changed
	Shards     []Shard  `json:"shards,omitempty"`  // those that are changed or new
	Moves      []Move   `json:"moves,omitempty"`
	Epoch      uint64   `json:"epoch"`
	Placements uint64   `json:"placements"`
}

func amendmentOf(before, after *Layout) *amendment {
	a := &amendment{Version: before.Version, Moves: after.Moves, Epoch: after.Epoch, Placements: after.Placements}
	if !slices.Equal(before.Members, after.Members) {
		a.Members = after.Members
	}
	for i, shard := range after.Shards {
		if i >= len(before.Shards) || !reflect.DeepEqual(shard, before.Shards[i]) {
			a.Shards = append(a.Shards, shard)
		}
	}
	return a
}

// amend changes a state that is still being made.
func (s *State) amend(a *amendment, origin peer.NodeID) {
	if len(a.Members) > 0 {
		s.Members = a.Members
		for node := range s.receipts {
			if _, stays := s.Member(node); !stays && node != origin {
				delete(s.receipts, node)
			}
		}
	}
	s.Shards = slices.Clone(s.Shards)
	for _, shard := range a.Shards {
		if int(shard.ID) > len(s.Shards) {
			s.Shards = append(s.Shards, Shard{})
		}
		s.Shards[shard.ID-1] = shard
	}
	s.Version, s.Moves, s.Placements = s.Version+1, a.Moves, a.Placements
	if a.Epoch != s.Epoch {
		s.Epoch = a.Epoch
		s.Slots, _ = s.slotMap() // Amend has checked it
	}
}
