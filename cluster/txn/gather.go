package txn

import (
	"math/rand/v2"

	"github.com/flotilla-cache/flotilla/cluster/protocol"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/slots"
)

// gather runs the ordinary handler here, on copies of the values that it asks
// for, and sends back those that it has written.
func (x crossing) gather(c *fsm.Command) error {
	overlay := keyspace.NewSourceOverlay(x.Values(), x)
	var executor command.Executor
	executor.Bind(overlay, false)
	executor.Gate().RecordEvents(keyspace.Notification)
	request := c.Request(x.db, x.now, rand.Uint64())
	if executor.Run(&request, x.out); overlay.Err() != nil {
		return overlay.Err()
	}
	for change := range overlay.Changes() {
		value := fsm.Value{DB: change.DB, Key: change.Key}
		if change.Exists() {
			value.Exported = keyspace.Export(nil, change.Entry)
		}
		for _, e := range executor.Gate().Events() {
			// The key's own shard says by itself that the key is new, or was missed.
			if e.DB == value.DB && string(e.Key) == string(value.Key) && e.Class != keyspace.ClassNew && e.Class != keyspace.ClassKeyMiss {
				value.Notices = append(value.Notices, fsm.Notice{Class: e.Class, Name: e.Name})
			}
		}
		if _, err := x.transfer(protocol.Put, value); err != nil {
			return err
		}
	}
	return nil
}

// Fetch implements keyspace.Source.
func (x crossing) Fetch(db int, key []byte) (keyspace.Entry, error) {
	reply, err := x.transfer(protocol.Fetch, fsm.Value{DB: db, Key: key})
	if err != nil || len(reply.Reply(0)) == 0 {
		return keyspace.Entry{}, err
	}
	return x.Values().Import(reply.Reply(0))
}

func (x crossing) transfer(action protocol.Action, value fsm.Value) (*protocol.StepReply, error) {
	step := protocol.Step{Action: action, Values: []fsm.Value{value}}
	return x.step(x.slots.Owner(slots.Of(value.Key)), &work{Step: step}, x.out.Version)
}
