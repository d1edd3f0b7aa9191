package migrate

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
	"github.com/flotilla-cache/flotilla/internal/rdb"
)

// Holding deadlines
//
// While it follows a source, the cluster must expire nothing by itself. It runs
// behind, at first by the whole time of the load, so it would drop a session whose
// renewal is still on its way. A real replica waits for its primary's DEL. To the
// same effect every deadline is written some 950 years late, and the cut-over moves
// them back. A real deadline in the span that this takes is rounded up to its end.
const postponement = 30_000_000_000_000

// heldDeadlines notes which kinds of deadline have been postponed.
type heldDeadlines struct{ ofKeys, ofFields atomic.Bool }

func postpone(deadline int64, held *atomic.Bool) int64 {
	switch {
	case deadline <= 0:
		return deadline
	case deadline < postponement:
		held.Store(true)
		return deadline + postponement
	default:
		return max(deadline, 2*postponement)
	}
}

func isPostponed(deadline int64) bool { return deadline > postponement && deadline < 2*postponement }

func (h *heldDeadlines) postponeRecord(r *rdb.Record) *rdb.Record {
	later := *r
	if later.Deadline = postpone(r.Deadline, &h.ofKeys); r.FieldsExpire {
		v := rdb.CollectionValue(rdb.Hash, func(yield func(rdb.Item) bool) {
			r.Decoder().ReadItems(r.Type, func(item rdb.Item) bool {
				item.Deadline = postpone(item.Deadline, &h.ofFields)
				return yield(item)
			})
		})
		later.Type, later.Version, later.Body = v.Type, v.Since, v.AppendBody(nil)
	}
	return &later
}

// timeForm is how an argument gives a deadline.
type timeForm struct {
	unitMillis int64
	relative   bool
}

// formOf knows the options of SET, and the commands whose second argument is a time.
func formOf(word string) (form timeForm, isOption, ok bool) {
	switch word {
	case "ex", "expire", "hexpire", "setex":
		form = timeForm{1000, true}
	case "px", "pexpire", "hpexpire", "psetex":
		form = timeForm{1, true}
	case "exat", "expireat", "hexpireat":
		form = timeForm{1000, false}
	case "pxat", "pexpireat", "hpexpireat":
		form = timeForm{1, false}
	}
	return form, len(word) <= len("pxat"), form.unitMillis != 0
}

// postponeCommand changes the deadline in a command other than RESTORE. name is in
// lower case, and the command's arity is right.
func (h *heldDeadlines) postponeCommand(name string, args [][]byte) {
	held := &h.ofKeys
	if name[0] == 'h' {
		held = &h.ofFields
	}
	if form, _, ok := formOf(name); ok {
		args[2] = form.postpone(args[2], held)
		return
	}
	for at := firstOption(name, args); at+1 < len(args); at++ {
		option := string(bytes.ToLower(args[at]))
		switch form, isOption, ok := formOf(option); {
		case ok && isOption:
			args[at+1] = form.postpone(args[at+1], held)
			return
		case option == "fields":
			return
		case slices.Contains([]string{"ifeq", "ifne", "ifdeq", "ifdne"}, option):
			at++
		}
	}
}

// firstOption returns where a command's options start, if one of them may be a time.
func firstOption(name string, args [][]byte) int {
	switch name {
	case "getex", "hgetex", "hsetex":
		return 2
	case "set":
		return 3
	case "msetex":
		pairs, _ := strconv.ParseUint(string(args[1]), 10, 31)
		return 2 + 2*int(pairs)
	}
	return len(args)
}

func (f timeForm) postpone(arg []byte, held *atomic.Bool) []byte {
	n, err := strconv.ParseInt(string(arg), 10, 64)
	if err != nil || n <= 0 || n >= 2*postponement/f.unitMillis {
		return arg
	}
	deadline := n * f.unitMillis
	if f.relative {
		deadline += time.Now().UnixMilli()
	}
	return strconv.AppendInt(nil, n+(postpone(deadline, held)-deadline+f.unitMillis-1)/f.unitMillis, 10)
}

// releaseDeadlines gives every key and field its real deadline. It only ever lowers
// one, so it does no harm to what clients have written since.
func (j *job) releaseDeadlines(ctx context.Context) error {
	if !j.held.ofKeys.Load() && !j.held.ofFields.Load() {
		return nil
	}
	var seen atomic.Int64
	j.Progress.show(func() string { return "Restoring expiry times: " + Count(seen.Load(), "key") })
	return j.eachPage(ctx, func(db int, keys []string) error {
		defer seen.Add(int64(len(keys)))
		if j.held.ofFields.Load() {
			if err := j.releaseFields(ctx, db, keys); err != nil {
				return err
			}
		}
		return j.releaseKeys(ctx, db, keys)
	})
}

func (j *job) releaseKeys(ctx context.Context, db int, keys []string) error {
	deadlines, err := j.askEach(ctx, db, "PEXPIRETIME", keys)
	if err != nil {
		return err
	}
	var requests []request
	for i, reply := range deadlines {
		if deadline, _ := reply.Int64(); isPostponed(deadline) {
			requests = append(requests, request{"PEXPIREAT", keys[i], deadline - postponement, "XX", "LT"})
		}
	}
	return j.send(ctx, db, requests)
}

func (j *job) releaseFields(ctx context.Context, db int, keys []string) error {
	hashes, err := j.askEach(ctx, db, "HKEYS", keys)
	if err != nil {
		return err
	}
	const firstField = 4
	var questions []request
	for i, reply := range hashes {
		fields, _ := reply.Texts()
		for some := range slices.Chunk(fields, itemsPerCommand) {
			question := request{"HPEXPIRETIME", keys[i], "FIELDS", len(some)}
			for _, field := range some {
				question = append(question, field)
			}
			questions = append(questions, question)
		}
	}
	answers, err := j.ask(ctx, db, questions, "WRONGTYPE")
	if err != nil {
		return err
	}
	var requests []request
	for i, answer := range answers {
		deadlines, _ := answer.Int64Slice()
		for k, deadline := range deadlines {
			if key, field := questions[i][1], questions[i][firstField+k]; isPostponed(deadline) {
				requests = append(requests, request{"HPEXPIREAT", key, deadline - postponement, "LT", "FIELDS", 1, field})
			}
		}
	}
	return j.send(ctx, db, requests)
}

func (j *job) askEach(ctx context.Context, db int, command string, keys []string) ([]remote.Reply, error) {
	requests := make([]request, len(keys))
	for i, key := range keys {
		requests[i] = request{command, key}
	}
	return j.ask(ctx, db, requests, "WRONGTYPE")
}

// eachPage visits the target's keys, several pages at once. It repeats a visit that
// found the cluster unavailable.
func (j *job) eachPage(ctx context.Context, visit func(db int, keys []string) error) error {
	var filled map[int]int64
	err := persist(ctx, func() (err error) {
		filled, err = j.filledDatabases(ctx)
		return err
	})
	visiting, ctx := errgroup.WithContext(ctx)
	visiting.SetLimit(connections)
	for db := range filled {
		for cursor, more := "0", true; more && err == nil; more = cursor != "0" {
			var keys []string
			err = persist(ctx, func() error {
				page, next, err := scanPage(ctx, j.target, db, cursor)
				if err == nil {
					keys, cursor = page, next
				}
				return err
			})
			visiting.Go(func() error { return persist(ctx, func() error { return visit(db, keys) }) })
		}
	}
	if failure := visiting.Wait(); failure != nil {
		return failure
	}
	return err
}

func scanPage(ctx context.Context, client *remote.Client, db int, cursor string) (keys []string, next string, err error) {
	replies, err := exchange(ctx, client, db, []request{{"SCAN", cursor, "COUNT", batchCommands}})
	if err != nil {
		return nil, "", err
	}
	if next, err = replies[0].At(0).Text(); err == nil {
		keys, err = replies[0].At(1).Texts()
	}
	return keys, next, err
}
