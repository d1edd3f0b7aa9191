package status

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/flotilla-cache/flotilla/cluster/group"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/slots"
)

// MoveKind says what is moving.
type MoveKind string

// The kinds of move.
const (
	// ReplicaMove goes between nodes. It lacks From if it adds a replica, and To
	// if it only drops one.
	ReplicaMove MoveKind = "replica"
	// SlotMove goes between shards, which From and To number.
	SlotMove MoveKind = "slots"
	// LeaderMove returns a shard to the node that should lead it.
	LeaderMove MoveKind = "leader"
)

// Move is a change that is under way.
type Move struct {
	Kind  MoveKind    `json:"kind"`
	Shard slots.Shard `json:"shard"`
	From  string      `json:"from,omitempty"`
	To    string      `json:"to,omitempty"`
	// What says it in a sentence.
	What string `json:"what"`
}

func nameOf(state *meta.State, node peer.NodeID) string {
	member, _ := state.Member(node)
	return member.Name
}

// movesOf lists the moves of a shard, with those of slots under their source.
func movesOf(state *meta.State, placed meta.Shard, seen Shard) (moves []Move) {
	add := func(kind MoveKind, from, to, format string, args ...any) {
		moves = append(moves, Move{kind, placed.ID, from, to, fmt.Sprintf(format, args...)})
	}
	names := func(replicas []group.ReplicaID, i int) string {
		if i < len(replicas) {
			return nameOf(state, replicas[i].Node)
		}
		return ""
	}
	for i := range max(len(placed.Joining), len(placed.Leaving)) {
		switch from, to := names(placed.Leaving, i), names(placed.Joining, i); {
		case from == "":
			add(ReplicaMove, from, to, "Shard %d is being copied to %s.", placed.ID, to)
		case to == "":
			add(ReplicaMove, from, to, "Shard %d is dropping its replica on %s.", placed.ID, from)
		default:
			add(ReplicaMove, from, to, "Shard %d is moving from %s to %s.", placed.ID, from, to)
		}
	}
	if move, found := state.MoveOf(placed.ID); found && move.From == placed.ID {
		add(SlotMove, strconv.Itoa(int(move.From)), strconv.Itoa(int(move.To)),
			"Shard %d is handing slots to shard %d, with %d to go.", move.From, move.To, move.Slots)
	}
	if preferred := seen.Replicas[0]; preferred.State == Following && seen.Leader != "" {
		add(LeaderMove, seen.Leader, preferred.Node, "The lead of shard %d is passing from %s to %s.", placed.ID, seen.Leader, preferred.Node)
	}
	return moves
}

// followsLayout reports whether each replica that a node runs is the layout's,
// and owns the slots that the layout says.
func followsLayout(state *meta.State, reports map[peer.NodeID]Report) bool {
	for _, report := range reports {
		for _, replica := range report.Replicas {
			if placed, _ := state.Shard(replica.Shard); !slices.Contains(placed.Replicas, replica.ID) || replica.Share != state.Slots.Share(replica.Shard) {
				return false
			}
		}
	}
	return true
}
