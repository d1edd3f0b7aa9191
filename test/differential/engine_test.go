//go:build peers

package differential

import (
	"strconv"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

// engine runs commands on a bare store, which is quick and shows a handler's
// mistake apart from the cluster's.
type engine struct {
	t        *testing.T
	table    *command.Table
	store    *keyspace.Store
	executor command.Executor
	version  resp.Version
	db       int
	seed     uint64
}

func newEngine(t *testing.T, version resp.Version) Server {
	store := keyspace.NewStore(keyspace.Config{Seed: 1, Codecs: command.Codecs()}, slots.SetOf(slots.Split(1)...))
	t.Cleanup(store.Close)
	e := &engine{t: t, table: command.NewTable(), store: store, version: version}
	return func(pipeline []Command) (replies []resp.Value) {
		for _, c := range pipeline {
			replies = append(replies, e.do(c))
		}
		store.Maintain(100)
		return replies
	}
}

func (e *engine) do(c Command) resp.Value {
	w, args := resp.Writer{Version: e.version}, c.Bytes()
	switch spec, err := e.table.Lookup(args); {
	case c.is("select"):
		e.db, _ = strconv.Atoi(c.Args[1])
		w.OK()
	case err != nil:
		w.Error(err.Error())
	default:
		e.seed++
		request := command.Request{Spec: spec, Args: args, DB: e.db, Now: time.Now().UnixMilli(), Seed: e.seed}
		e.executor.Bind(e.store, !spec.Is(command.Write))
		if e.executor.Run(&request, &w).NeedsLog {
			e.executor.Bind(e.store, false)
			e.executor.Run(&request, &w)
		}
	}
	reply, err := resp.ParseValue(w.Buf)
	if err != nil || len(reply.Raw) != len(w.Buf) {
		e.t.Fatalf("%s did not write exactly one reply: %.300q", c, w.Buf)
	}
	return reply
}
