package command

import "github.com/flotilla-cache/flotilla/fsm/keyspace"

// stringBytes returns the content of a string, which must not be changed.
func stringBytes(v keyspace.Value) []byte { return v.Packed }

func stringValue(text []byte) keyspace.Value {
	return keyspace.Value{Type: keyspace.String, Packed: text}
}
