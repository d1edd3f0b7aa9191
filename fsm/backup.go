package fsm

import (
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/slots"
)

// Owned returns the slots that the shard owned when the snapshot began.
func (s *Snapshot) Owned() []slots.Range { return s.ledger.Owned }

// RecordSink takes the RDB record of a key or a sequence, and the oldest version
// that has it. It must not keep the record, and may be called twice at once.
type RecordSink func(db int, record []byte, since rdb.Version) error

// Records is Stream for a backup. It gives the keys of the owned slots, other than
// those that are due at now, and their sequences.
func (s *Snapshot) Records(now int64, sink RecordSink) error {
	owned := slots.SetOf(s.Owned()...)
	newVisitor := func() keyspace.Visitor {
		var record []byte
		return func(db int, key []byte, e keyspace.Entry) error {
			switch {
			case !owned.Has(slots.Of(key)), e.Deadline != 0 && e.Deadline < now:
				return nil
			case db == keyspace.HiddenDB:
				return sink(0, rdb.AppendSequence(record[:0], key, command.LastID(e)), rdb.Redis5)
			}
			v := command.RDBValue(e.Value)
			record = rdb.AppendKey(record[:0], key, e.Deadline, v)
			return sink(db, record, v.Since)
		}
	}
	return s.keys.Visit(newVisitor(), newVisitor())
}
