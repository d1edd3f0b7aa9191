package migrate

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
)

// windowBytes is how much of a backlog is scheduled at once.
const windowBytes = 1 << 20

// follower applies one server's writes, each once. It cannot repeat one whose
// outcome is unknown, so that ends the import.
//
// It takes up a transaction only once it has all of it, but sends it as plain
// commands. That is many times faster across shards, and nobody reads them yet.
type follower struct {
	*job
	replica *replica
	table   *command.Table
	parser  resp.Parser
	db      int
	// pending has arguments that point into the input.
	pending schedule
}

func newFollower(j *job, r *replica) *follower {
	unlimited := resp.Limits{Arguments: math.MaxInt32, ArgumentBytes: math.MaxInt32, RequestBytes: math.MaxInt32}
	return &follower{job: j, replica: r, table: command.NewTable(), parser: resp.Parser{Limits: unlimited}, db: r.snapshot.streamDB}
}

// run returns when the backlog ends, with its error.
func (f *follower) run(ctx context.Context) error {
	var input []byte
	var whole, parsed int // What follows whole is part of a transaction or of a command.
	for inTransaction := false; ; {
		input = slices.Grow(input, windowBytes)
		n, err := f.replica.backlog.Read(input[len(input) : len(input)+windowBytes])
		if err != nil {
			return err
		}
		for input = input[:len(input)+n]; ; {
			args, size, err := f.parser.Next(input[parsed:], nil)
			if err != nil {
				return f.replica.blame(err)
			} else if size == 0 {
				break
			}
			if len(args) == 1 {
				inTransaction = is(args[0], "multi") || inTransaction && !is(args[0], "exec")
			}
			if parsed += size; !inTransaction {
				whole = parsed
			}
		}
		if whole > 0 {
			if err := f.applyAll(ctx, input[:whole]); err != nil {
				return err
			}
			input, parsed, whole = input[:copy(input, input[whole:])], parsed-whole, 0
		}
	}
}

func is(arg []byte, word string) bool { return strings.EqualFold(string(arg), word) }

// applyAll applies whole commands.
func (f *follower) applyAll(ctx context.Context, commands []byte) error {
	parser := resp.Parser{Limits: f.parser.Limits}
	for rest := commands; len(rest) > 0; {
		args, size, _ := parser.Next(rest, nil)
		if rest = rest[size:]; len(args) > 0 {
			if err := f.apply(ctx, string(bytes.ToLower(args[0])), args); err != nil {
				return err
			}
		}
	}
	if err := f.flush(ctx); err != nil {
		return err
	}
	f.replica.applied.Add(int64(len(commands)))
	select {
	case f.replica.advanced <- struct{}{}:
	default:
	}
	return nil
}

func (f *follower) apply(ctx context.Context, name string, args [][]byte) error {
	switch name {
	case "ping", "replconf", "multi", "exec", "publish", "spublish":
		return nil
	case "xidmprecord", "xcfgset":
		return nil // They are about idempotent producers, whose records a snapshot loses too.
	case "xadd":
		args = withoutProducer(args)
	case "restore-asking":
		return errResharding
	}
	spec, err := f.table.Lookup(args)
	switch {
	case err != nil:
		return f.refuse(foreignKind{"write", fmt.Sprintf("by the command %.40q", strings.ToUpper(name))}, args)
	case name == "select":
		f.db, err = strconv.Atoi(string(args[1]))
		return err
	case name == "flushall" || name == "flushdb":
		return f.empty(ctx, name)
	case name == "function":
		return f.changeLibraries(ctx, spec, args)
	case f.db >= keyspace.Databases:
		return f.refuse(foreignKind{"write", beyondDatabases}, args)
	case name == "restore":
		return f.restore(args)
	}
	f.held.postponeCommand(name, args)
	f.plan(spec, args)
	return nil
}

// withoutProducer drops from an XADD the options of Redis 8 that change nothing here:
// the source has already left out duplicates, and KEEPREF is what trimming always does.
func withoutProducer(args [][]byte) [][]byte {
	for at := 2; at < len(args); {
		dropped := 0
		switch option := string(bytes.ToLower(args[at])); option {
		case "keepref":
			dropped = 1
		case "idmpauto":
			dropped = 2
		case "idmp":
			dropped = 3
		case "maxlen", "minid", "limit":
			if at++; at < len(args) && (is(args[at], "=") || is(args[at], "~")) {
				at++
			}
			at++
		case "nomkstream":
			at++
		default:
			return args
		}
		args = slices.Delete(args, min(at, len(args)), min(at+dropped, len(args)))
	}
	return args
}

// plan schedules a write, cut up by key where that changes nothing.
func (f *follower) plan(spec *command.Spec, args [][]byte) {
	var keys [][]byte
	switch name := spec.Name; {
	case name == "del" || name == "unlink":
		for _, key := range args[1:] {
			f.pending.add(f.db, request{name, key}, key)
		}
		return
	case name == "mset" && len(args)%2 == 1:
		for pair := range slices.Chunk(args[1:], 2) {
			f.pending.add(f.db, request{"SET", pair[0], pair[1]}, pair[0])
		}
		return
	case name != "sort" && !spec.Is(command.Script): // Those may use keys that they do not name.
		for _, key := range spec.Keys(args, nil) {
			keys = append(keys, args[key.Index])
		}
	}
	f.pending.add(f.db, requestOf(args), keys...)
}

func requestOf(args [][]byte) request {
	r := make(request, len(args))
	for i, arg := range args {
		r[i] = arg
	}
	r[0] = string(args[0])
	return r
}

func (f *follower) refuse(kind foreignKind, args [][]byte) error {
	var key []byte
	if len(args) > 1 {
		key = args[1]
	}
	f.foreign.add(kind, key)
	return f.foreign.err()
}

func (f *follower) flush(ctx context.Context) error {
	harmless := ""
	if f.SkipUnsupported {
		harmless = "no such key" // That of a RENAME may have been skipped.
	}
	return f.pending.run(func(db int, requests []request) error {
		f.written.Store(true)
		if _, err := f.ask(ctx, db, requests, harmless); err != nil {
			return fmt.Errorf("cannot apply the source's writes: %w", err)
		}
		f.followed.Add(int64(len(requests)))
		return nil
	})
}

// empty removes what the server has removed. In a cluster that is its slots alone.
func (f *follower) empty(ctx context.Context, name string) error {
	owned := f.replica.owned
	if name == "flushdb" && f.db >= keyspace.Databases {
		return nil
	} else if owned == nil {
		f.pending.add(f.db%keyspace.Databases, request{name})
		return nil
	}
	if err := f.flush(ctx); err != nil {
		return err
	}
	return f.eachPage(ctx, func(db int, keys []string) error {
		var requests []request
		for _, key := range keys {
			if owned.Has(slots.Of([]byte(key))) && (name == "flushall" || db == f.db) {
				requests = append(requests, request{"DEL", key})
			}
		}
		return f.send(ctx, db, requests)
	})
}

// changeLibraries allows for each primary of a cluster making the same change.
func (f *follower) changeLibraries(ctx context.Context, spec *command.Spec, args [][]byte) error {
	change := requestOf(args)
	switch spec.Name {
	case "function|load":
		change = request{"FUNCTION", "LOAD", "REPLACE", args[len(args)-1]}
	case "function|restore":
		if len(args) == 3 || is(args[3], "append") {
			change = request{"FUNCTION", "RESTORE", args[2], "REPLACE"}
		}
	}
	if err := f.sendSurely(ctx, 0, []request{change}); !remote.HasErrorPrefix(err, "Library not found") {
		return err
	}
	return nil
}

func (f *follower) restore(args [][]byte) error {
	r, err := rdb.ParsePayload(args[3])
	if err != nil {
		return f.replica.blame(fmt.Errorf("the key %.60q: %w", args[1], err))
	}
	r.DB, r.Name = f.db, args[1]
	if kind, isForeign := kindOf(r); isForeign {
		return f.refuse(kind, args)
	}
	r.Deadline, _ = resp.ParseInt(args[2])
	if r.Deadline != 0 && !slices.ContainsFunc(args[4:], func(arg []byte) bool { return is(arg, "absttl") }) {
		r.Deadline += time.Now().UnixMilli()
	}
	r = f.held.postponeRecord(r)
	f.pending.add(f.db, request{"RESTORE", r.Name, r.Deadline, r.Payload(), "REPLACE", "ABSTTL"}, r.Name)
	return nil
}
