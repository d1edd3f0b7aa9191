package fsm_test

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/slots"
	"github.com/flotilla-cache/flotilla/test/differential"
)

const (
	logTerm    = 1
	logSession = 1
	hashSeed   = 7
)

// randomLog draws entries of random commands, under a clock that now and then goes back.
type randomLog struct {
	table     *command.Table
	generator *differential.Generator
	random    *rand.Rand
	now       int64
	sequence  uint64
	// drawn counts the commands by name.
	drawn map[string]int
}

func newRandomLog(seed uint64) *randomLog {
	l := &randomLog{
		table: command.NewTable(), random: rand.New(rand.NewPCG(seed, 1)), now: 1_800_000_000_000, drawn: map[string]int{},
		generator: differential.New(differential.Options{Rules: []differential.Rules{differential.Redis74, differential.Redis8, differential.Unrepeatable}}),
	}
	l.generator.Seed(seed)
	return l
}

// feed applies the next entries to each replica, and requires the same replies.
func (l *randomLog) feed(t *testing.T, entries int, replicas ...*fsm.Machine) {
	t.Helper()
	for range entries {
		for record := range l.next().Records {
			for _, m := range replicas {
				if applied, err := m.Apply(logTerm, bytes.Clone(record), 0); !applied || err != nil {
					t.Fatalf("entry %d: applied %v, %v", l.sequence, applied, err)
				}
			}
		}
		want, _ := replicas[0].Session(logSession)
		for i, m := range replicas[1:] {
			if got, _ := m.Session(logSession); got.Sequence != l.sequence || !bytes.Equal(got.Outcome, want.Outcome) {
				t.Fatalf("entry %d: replica %d answered\n%.2000q, and the first\n%.2000q", l.sequence, i+1, got.Outcome, want.Outcome)
			}
		}
		// Upkeep is local, so only one replica does any.
		replicas[0].Store().Maintain(50)
	}
}

func (l *randomLog) next() *fsm.Entry {
	run := fsm.Run{DB: l.random.IntN(5) / 4, Version: resp.V2 + resp.Version(l.random.IntN(2))}
	for len(run.Commands) < 10 {
		for _, c := range l.generator.Next() {
			args := c.Bytes()
			if spec, err := l.table.Lookup(args); err == nil && spec.Run != nil && !answersLocally(spec) {
				run.Commands = append(run.Commands, fsm.NewCommand(spec, args, nil))
				l.drawn[spec.Name]++
			}
		}
	}
	l.now += l.random.Int64N(60) - 10
	l.sequence++
	var entry fsm.Entry
	entry.Begin(fsm.Header{Term: logTerm, Now: l.now, Seed: l.random.Uint64()})
	if l.sequence == 1 {
		entry.OpenSession(logSession)
	}
	// Where a verdict cuts a run short must not depend on a replica's layout.
	entry.Restrict(fsm.Verdict{Full: l.sequence%16 == 0, RoomBytes: l.random.Int64N(2000)})
	entry.Batch(fsm.BatchID{Session: logSession, Sequence: l.sequence}, nil, run.AppendTo(nil))
	return &entry
}

// answersLocally reports whether a command tells of one replica's memory or record of use.
func answersLocally(spec *command.Spec) bool {
	return spec.Name == "memory|usage" || spec.Name == "object|idletime" || spec.Name == "object|freq"
}

func TestReplicasOfOneLogAgree(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			log := newRandomLog(seed)
			first, second := fsm.New(log.table, hashSeed, slots.Split(1)), fsm.New(log.table, hashSeed, slots.Split(1))
			defer first.Close()
			defer second.Close()
			log.feed(t, 100, first, second)
			for range 8 {
				restored := throughSnapshot(t, second, log)
				log.feed(t, 100, first, second, restored)
				want := first.Store().Digest()
				if a, b := second.Store().Digest(), restored.Store().Digest(); a != want || b != want || want == 0 {
					t.Fatalf("after entry %d the digests are %x, %x and, through a snapshot, %x", log.sequence, want, a, b)
				}
				restored.Close()
			}
			for _, name := range []string{"spop", "pexpire", "hpexpire", "xadd", "incrbyfloat", "hincrbyfloat", "zincrby"} {
				if log.drawn[name] == 0 {
					t.Errorf("the log has no %s", name)
				}
			}
		})
	}
}

func throughSnapshot(t *testing.T, m *fsm.Machine, log *randomLog) *fsm.Machine {
	t.Helper()
	restored, err := fsm.Load(log.table, hashSeed, bytes.NewReader(streamOf(t, m)), log.now)
	if err != nil {
		t.Fatal(err)
	}
	return restored
}
