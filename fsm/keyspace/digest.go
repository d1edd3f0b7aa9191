package keyspace

import "github.com/zeebo/xxh3"

// Digest sums up the logical content, so replicas at one log index have the same
// one. It reads everything, and needs the read lock.
func (s *Store) Digest() (sum uint64) {
	hasher := xxh3.New()
	add := func(piece []byte) error {
		_, err := hasher.Write(piece)
		return err
	}
	var head []byte
	for db := range s.dbs {
		s.walk(db, 0, func(it item) bool {
			hasher.Reset()
			head = appendItem(head[:0], db, it.key, &it.Entry)
			_ = add(head) // A hasher never fails.
			if it.Object != nil {
				_ = it.Object.Encode(add)
			}
			sum += hasher.Sum64()
			return true
		})
	}
	return sum
}
