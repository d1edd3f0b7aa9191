// Package notify tells the whole cluster what happens in the shards that a node
// leads: keyspace notifications for subscribers, and changed keys for client-side
// caches. Neither costs anything while nobody listens.
package notify

import (
	"encoding/binary"
	"fmt"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// ChangesChannel is the name, in bus.Internal, under which changed keys travel.
// A message with no payload says that any key may have changed.
const ChangesChannel = "changes"

// Changes yields the keys of a message on ChangesChannel, each behind the id of
// the connection that changed it, or zero.
func Changes(payload []byte) func(func(client uint64, key []byte) bool) {
	return func(yield func(uint64, []byte) bool) {
		for in := wire.NewReader(payload); in.Len() > 0; {
			if client, key := in.Uvarint(), in.Bytes(); in.Err() != nil || !yield(client, key) {
				return
			}
		}
	}
}

// Announcer implements shard.Listener.
type Announcer struct {
	Bus     *bus.Bus
	Catalog *catalog.Catalog
}

// Wanted returns the kinds of event that somebody listens to.
func (a Announcer) Wanted() (kinds keyspace.EventKind) {
	if a.Bus.Wanted(bus.Internal) {
		kinds = keyspace.KeyChanged | keyspace.Flushed | keyspace.Swapped
	}
	if a.Bus.Wanted(bus.Channels) {
		if n := a.Catalog.View().Notifications; n.ByKey() || n.ByEvent() {
			kinds |= keyspace.Notification
		}
	}
	return kinds
}

// Happened announces events.
func (a Announcer) Happened(events []keyspace.Event, origins []fsm.Origin, first bool) {
	wanted, setting := a.Wanted(), a.Catalog.View().Notifications
	var messages []bus.Message
	var changes []byte
	var flushed bool
	for i := range events {
		for len(origins) > 0 && origins[0].End <= i {
			origins = origins[1:]
		}
		switch e := &events[i]; e.Kind & wanted {
		case keyspace.Notification:
			messages = appendNotifications(messages, setting, e)
		case keyspace.KeyChanged:
			var client uint64
			if len(origins) > 0 {
				client = origins[0].Client
			}
			changes = wire.AppendBytes(binary.AppendUvarint(changes, client), e.Key)
		case keyspace.Flushed, keyspace.Swapped:
			flushed = first
		default:
		}
	}
	if changes != nil {
		messages = append(messages, changed(changes))
	}
	if flushed {
		messages = append(messages, changed(nil))
	}
	a.Bus.Notify(messages)
}

// Interrupted tells client-side caches to start afresh.
func (a Announcer) Interrupted() { a.Bus.Notify([]bus.Message{changed(nil)}) }

func changed(payload []byte) bus.Message {
	return bus.Message{Space: bus.Internal, Channel: []byte(ChangesChannel), Payload: payload}
}

func appendNotifications(dst []bus.Message, setting catalog.Notifications, e *keyspace.Event) []bus.Message {
	if setting.Has(e.Class) && setting.ByKey() {
		dst = append(dst, bus.Message{Channel: fmt.Appendf(nil, "__keyspace@%d__:%s", e.DB, e.Key), Payload: []byte(e.Name)})
	}
	if setting.Has(e.Class) && setting.ByEvent() {
		dst = append(dst, bus.Message{Channel: fmt.Appendf(nil, "__keyevent@%d__:%s", e.DB, e.Name), Payload: e.Key})
	}
	return dst
}
