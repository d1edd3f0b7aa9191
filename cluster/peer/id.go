package peer

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
)

// NodeID identifies a node for the life of its data directory. Zero is no node.
type NodeID uint64

// NewNodeID returns a random, non-zero id.
func NewNodeID() NodeID { return NodeID(randomID()) }

// String returns the id as 16 hex digits.
func (id NodeID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// ClusterID identifies a cluster from its founding on. Zero is no cluster.
type ClusterID uint64

// NewClusterID returns a random, non-zero id.
func NewClusterID() ClusterID { return ClusterID(randomID()) }

// String returns the id as 16 hex digits.
func (id ClusterID) String() string { return NodeID(id).String() }

func randomID() uint64 {
	for {
		var b [8]byte
		_, _ = rand.Read(b[:]) // documented never to fail
		if id := binary.BigEndian.Uint64(b[:]); id != 0 {
			return id
		}
	}
}
