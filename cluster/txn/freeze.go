package txn

import (
	"fmt"

	"github.com/flotilla-cache/flotilla/cluster/locks"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

// Freeze calls look while no write and no transaction is under way in any of the
// shards, which are in rising order. Reads go on. It makes one attempt, and if it
// succeeds, each of the nodes given to look led its shard all along and had
// applied every write.
func (c *Coordinator) Freeze(shards []slots.Shard, look func(leaders map[slots.Shard]peer.NodeID) error) error {
	a := (&transaction{Coordinator: c, shared: true}).begin()
	defer a.end()
	a.unit = &unit{program: new(protocol.Program)}
	leaders := map[slots.Shard]peer.NodeID{}
	for _, shard := range shards {
		if _, err := a.step(shard, &work{Step: protocol.Step{Claim: locks.Claim{All: true}}}, resp.V2); err != nil {
			a.abort()
			return fmt.Errorf("shard %d: %w", shard, err)
		}
		m, _ := a.member(shard)
		leaders[shard] = m.leader
	}
	if err := look(leaders); err != nil {
		a.abort()
		return err
	}
	return a.commit()
}
