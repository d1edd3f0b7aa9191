package keyspace

import "github.com/flotilla-cache/flotilla/fsm/arena"

// indexBytesPerKey is a key's share of a bucket that is two thirds full.
const indexBytesPerKey = 8

// Footprint returns about how many bytes a key takes in a Store.
func Footprint(key []byte, e Entry) int {
	recordBytes, objectBytes := headerSize+len(key)+len(e.Packed), 0
	if e.Deadline != 0 {
		recordBytes += 8
	}
	if e.Object != nil {
		recordBytes, objectBytes = recordBytes+4, e.Object.Size()
	}
	return indexBytesPerKey + arena.CellSize(recordBytes) + objectBytes
}
