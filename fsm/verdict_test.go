package fsm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

// judged is a machine that is given entries by hand.
type judged struct {
	*fsm.Machine
	t        *testing.T
	table    *command.Table
	sequence uint64
}

func newJudged(t *testing.T) *judged {
	j := &judged{t: t, table: command.NewTable()}
	j.Machine = fsm.New(j.table, hashSeed, slots.Split(1))
	t.Cleanup(j.Close)
	j.apply(func(e *fsm.Entry) { e.OpenSession(logSession) })
	return j
}

func (j *judged) apply(build func(*fsm.Entry)) {
	var entry fsm.Entry
	entry.Begin(fsm.Header{Term: logTerm, Now: 1_800_000_000_000})
	build(&entry)
	for record := range entry.Records {
		if _, err := j.Apply(logTerm, record, 0); err != nil {
			j.t.Fatal(err)
		}
	}
}

// expect runs commands that semicolons separate. want has the first word of each
// reply, and then "..." if the rest must wait for another entry.
func (j *judged) expect(v fsm.Verdict, commands, want string) {
	j.t.Helper()
	run := fsm.Run{Version: resp.V2}
	for line := range strings.SplitSeq(commands, ";") {
		var args [][]byte
		for word := range strings.FieldsSeq(line) {
			args = append(args, []byte(word))
		}
		run.Commands = append(run.Commands, fsm.NewCommand(j.table.Named(string(args[0])), args, nil))
	}
	j.sequence++
	j.apply(func(e *fsm.Entry) {
		e.Restrict(v)
		e.Batch(fsm.BatchID{Session: logSession, Sequence: j.sequence}, nil, run.AppendTo(nil))
	})
	session, _ := j.Session(logSession)
	var result fsm.Result
	var got []string
	in := wire.NewReader(session.Outcome)
	result.Decode(&in)
	for i := range result.Len() {
		got = append(got, strings.Fields(string(result.Reply(i)))[0])
	}
	if result.Stop == fsm.Full {
		got = append(got, "...")
	}
	if strings.Join(got, " ") != want {
		j.t.Errorf("%.100s gave %.100v, want %.100s", commands, got, want)
	}
}

func TestAFullShardStillReadsDeletesAndIssuesIds(t *testing.T) {
	j, full := newJudged(t), fsm.Verdict{Full: true}
	j.expect(fsm.Verdict{}, "SET a 1; SET b 1", "+OK +OK")
	j.expect(full, "SET a 2; INCR b; GET a; EXPIRE a 100; ID.NEXT s; DEL missing; RPUSH l x", "-OOM -OOM $1 :1 :1 :0 -OOM")
	j.expect(full, "DEL a; EXISTS a; SET c 1; GET b", ":1 :0 ...")
	j.expect(fsm.Verdict{}, "SET c 1", "+OK")
}

func TestAnEntryStopsGrowingAtItsRoom(t *testing.T) {
	j, room := newJudged(t), fsm.Verdict{RoomBytes: 50_000}
	j.expect(room, "SETRANGE a 29999 x; SETRANGE a 0 y; COPY a b; STRLEN b; COPY a c", ":30000 :30000 :1 :30000 ...")
	var members strings.Builder
	for i := range 2000 {
		fmt.Fprint(&members, " ", i)
	}
	j.expect(room, "SADD s"+members.String(), ":2000")
	j.expect(room, "SUNIONSTORE x s; SUNIONSTORE x s; ZUNIONSTORE y 1 s; SUNIONSTORE z s", ":2000 :2000 :2000 ...")
}

func TestSequencesUnderAVerdict(t *testing.T) {
	j := newJudged(t)
	j.expect(fsm.Verdict{Sequences: fsm.SequencesSuspended}, "ID.NEXT s; ID.RAISE s 9; ID.PEEK s; INCR s", "-SUSPENDED :9 :9 :1")
	j.expect(fsm.Verdict{Sequences: fsm.SequencesVolatile}, "ID.NEXT s; ID.RAISE s 99; INCR s", "-ERR -ERR :2")
	var many []string
	for i := range fsm.SequencesWhenFull {
		many = append(many, fmt.Sprint("ID.NEXT ", i))
	}
	full := fsm.Verdict{Full: true}
	j.expect(full, strings.Join(many, ";"), strings.Repeat(":1 ", len(many)-1)+"-OOM")
	j.expect(full, "ID.NEXT s", ":10")
}

func TestAVictimThatLostItsDeadlineStays(t *testing.T) {
	j := newJudged(t)
	j.expect(fsm.Verdict{}, "SET timed 1 EX 100; SET kept 1; SET other 1", "+OK +OK +OK")
	j.apply(func(e *fsm.Entry) {
		e.Evict(0, []byte("timed"), keyspace.VolatileLRU)
		e.Evict(0, []byte("kept"), keyspace.VolatileLRU)
		e.Evict(0, []byte("other"), keyspace.AllKeysLRU)
		e.Evict(0, []byte("other"), keyspace.AllKeysLRU)
	})
	j.expect(fsm.Verdict{}, "EXISTS timed; EXISTS kept; EXISTS other", ":0 :1 :0")
	if n := j.Store().Stats().EvictedKeys; n != 2 {
		t.Errorf("counted %d evictions", n)
	}
}
