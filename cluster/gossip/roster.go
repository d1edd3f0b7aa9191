package gossip

import (
	"encoding/json"
	"sync"

	"github.com/hashicorp/memberlist"

	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// roster follows memberlist's events, because its Members gives pointers that
// it goes on changing. The callbacks run under its lock, and must not call it.
type roster struct {
	network *peer.Network
	self    []byte // this node's Contact, as JSON

	mu    sync.Mutex
	alive map[string]sighting // by the name that is unique to a boot
}

type sighting struct {
	peer.Contact
	packetAddress string
}

func (r *roster) has(match func(sighting) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.alive {
		if match(s) {
			return true
		}
	}
	return false
}

func (r *roster) NotifyJoin(node *memberlist.Node) {
	var contact peer.Contact
	if json.Unmarshal(node.Meta, &contact) != nil {
		return
	}
	r.network.Learn(contact)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.alive[node.Name] = sighting{contact, node.Address()}
}

func (r *roster) NotifyUpdate(node *memberlist.Node) { r.NotifyJoin(node) }

func (r *roster) NotifyLeave(node *memberlist.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.alive, node.Name)
}

func (r *roster) NodeMeta(int) []byte { return r.self }

// Nothing else travels by gossip.

func (*roster) NotifyMsg([]byte)                {}
func (*roster) GetBroadcasts(int, int) [][]byte { return nil }
func (*roster) LocalState(bool) []byte          { return nil }
func (*roster) MergeRemoteState([]byte, bool)   {}
