package migrate

import (
	"fmt"

	"github.com/flotilla-cache/flotilla/internal/rdb"
)

// A large value is rebuilt by ordinary commands. One RESTORE would hold up its
// shard, and takes no more than 512 MiB.

const (
	// itemsPerCommand is how many elements one command adds.
	itemsPerCommand = 512
	// streamAllowance times LargeBytes is what a stream may have and go whole.
	// Commands cannot say when a consumer was last seen, or leave a deleted entry pending.
	streamAllowance = 15
)

func (j *job) isLarge(r *rdb.Record) bool {
	if r.Type.Kind(r.Version) == rdb.Stream {
		return len(r.Body) > streamAllowance*j.LargeBytes
	}
	return len(r.Body) > j.LargeBytes
}

// putInPieces starts with DEL, so that it can start again after a failure.
func (w *writer) putInPieces(r *rdb.Record) error {
	err := persist(w.ctx, func() error {
		b := builder{writer: w, db: r.DB, key: string(r.Name)}
		b.do(0, "DEL", b.key)
		if kind := r.Type.Kind(r.Version); kind == rdb.Stream {
			b.addStream(r)
		} else {
			b.addItems(r, kind)
		}
		if r.Deadline != 0 {
			b.do(0, "PEXPIREAT", b.key, r.Deadline)
		}
		b.flush()
		return b.err
	})
	if err == nil {
		w.keys.Add(1)
	}
	return err
}

// builder sends one key's commands in order. After a failure it sends no more.
type builder struct {
	writer *writer
	db     int
	key    string
	batch
	err error
}

func (b *builder) do(size int, args ...any) {
	if b.requests, b.bytes = append(b.requests, args), b.bytes+size; len(b.requests) >= batchCommands || b.bytes >= batchBytes {
		b.flush()
	}
}

func (b *builder) flush() {
	if b.err == nil {
		b.err = b.writer.send(b.writer.ctx, b.db, b.requests)
	}
	b.batch = batch{}
}

func (b *builder) addItems(r *rdb.Record, kind rdb.Kind) {
	name := map[rdb.Kind]string{rdb.List: "RPUSH", rdb.Set: "SADD", rdb.SortedSet: "ZADD", rdb.Hash: "HSET"}[kind]
	add, items, size := request{name, b.key}, 0, 0
	var expiries []request
	finish := func() {
		if items > 0 {
			b.do(size, add...)
		}
		for _, expiry := range expiries {
			b.do(0, expiry...)
		}
		add, items, size, expiries = request{name, b.key}, 0, 0, nil
	}
	r.Decoder().ReadItems(r.Type, func(item rdb.Item) bool {
		member := string(item.Name)
		switch kind {
		case rdb.SortedSet:
			add = append(add, item.Score, member)
		case rdb.Hash:
			add = append(add, member, string(item.Value))
		default:
			add = append(add, member)
		}
		if item.Deadline != 0 {
			expiries = append(expiries, request{"HPEXPIREAT", b.key, item.Deadline, "FIELDS", 1, member})
		}
		if items, size = items+1, size+len(item.Name)+len(item.Value); items == itemsPerCommand || size >= batchBytes {
			finish()
		}
		return b.err == nil
	})
	finish()
}

func idText(id rdb.StreamID) string { return fmt.Sprintf("%d-%d", id.Ms, id.Seq) }

func (b *builder) addStream(r *rdb.Record) {
	// This makes the key, should it have no entry.
	b.do(0, "XADD", b.key, "MAXLEN", 0, "0-1", "", "")
	b.do(0, "XSETID", b.key, "0-0")
	state := r.Decoder().ReadStream(r.Type, func(id rdb.StreamID, pairs [][]byte) {
		add, size := request{"XADD", b.key, idText(id)}, 0
		for _, text := range pairs {
			add, size = append(add, string(text)), size+len(text)
		}
		b.do(size, add...)
	})
	b.do(0, "XSETID", b.key, idText(state.Last), "ENTRIESADDED", state.Added, "MAXDELETEDID", idText(state.MaxDeleted))
	for _, group := range state.Groups {
		b.do(0, "XGROUP", "CREATE", b.key, group.Name, idText(group.Last), "ENTRIESREAD", group.EntriesRead)
		for _, consumer := range group.Consumers {
			b.do(0, "XGROUP", "CREATECONSUMER", b.key, group.Name, consumer.Name)
		}
		for _, p := range group.Pending {
			consumer := ""
			if p.Consumer != rdb.Released {
				consumer = group.Consumers[p.Consumer].Name
			}
			b.do(0, "XCLAIM", b.key, group.Name, consumer, 0, idText(p.ID), "TIME", p.DeliveredMs, "RETRYCOUNT", p.Deliveries, "FORCE", "JUSTID")
		}
	}
}
