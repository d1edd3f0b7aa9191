package keyspace

// Store is a shard's keys.
type Store struct {
	Space
	expiredKeys uint64
}
