package command

import (
	"github.com/flotilla-cache/flotilla/fsm/blob"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/list"
	"github.com/flotilla-cache/flotilla/fsm/stream"
	"github.com/flotilla-cache/flotilla/fsm/zset"
)

// rowGroup is a list of rows and the group of those that name none.
type rowGroup struct {
	group Group
	rows  []Spec
}

func rowGroups() []rowGroup {
	return []rowGroup{
		// Strings and keys.
		{GroupString, stringRows()},
		{GroupString, stringSetRows()},
		{GroupBitmap, bitmapRows()},
		{GroupGeneric, genericRows()},
		{GroupGeneric, expireRows()},
		{GroupGeneric, databaseRows()},
		{GroupGeneric, objectRows()},

		// Hashes and sets.
		{GroupHash, hashRows()},
		{GroupHash, hashExpiryRows()},
		{GroupSet, setRows()},

		// Lists, sorted sets, places and sorting.
		{GroupList, listRows()},
		{GroupSortedSet, zsetRows()},
		{GroupGeo, geoRows()},
		{GroupGeneric, sortRows()},

		// Streams, HyperLogLog and serialized values.
		{GroupStream, streamRows()},
		{GroupHyperLogLog, hyperLogLogRows()},
		{GroupGeneric, dumpRows()},

		// Flotilla's own.
		{GroupIDs, idRows()},

		// Commands that the proxy serves.
		{GroupConnection, connectionRows()},
		{GroupServer, serverRows()},
		{GroupPubSub, pubSubRows()},
		{GroupTransactions, transactionRows()},
		{GroupScripting, scriptingRows()},
		{GroupServer, aclRows()},
		{GroupServer, monitoringRows()},
		{GroupServer, refusedRows()},
		{GroupCluster, clusterRows()},
		{GroupCluster, sentinelRows()},
	}
}

// Codecs returns what the keyspace must know about each type of value.
func Codecs() *keyspace.Codecs {
	return &keyspace.Codecs{
		// Strings.
		keyspace.String: blob.Codec(),

		// Hashes and sets.
		keyspace.Hash: hashCodec(),
		keyspace.Set:  setCodec(),

		// Lists and sorted sets.
		keyspace.List: list.Codec(),
		keyspace.ZSet: zset.Codec(),

		// Streams.
		keyspace.Stream: stream.Codec(),
	}
}
