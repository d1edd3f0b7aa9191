package command

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/transcript"
)

// unsealed is a payload without its checksum, so that it can be changed.
type unsealed struct {
	body    []byte
	version uint16
}

func recordedPayloads(t testing.TB) (payloads []unsealed) {
	const footerSize = 10
	for _, path := range transcriptPaths(t) {
		for args := range transcript.Load(t, path).Commands() {
			if args[0] == "RESTORE" && len(args[3]) > footerSize {
				payload, end := []byte(args[3]), len(args[3])-footerSize
				payloads = append(payloads, unsealed{payload[:end:end], binary.LittleEndian.Uint16(payload[end:])})
			}
		}
	}
	return payloads
}

// checkRestore reports whether p was accepted, in which case the value must
// survive another DUMP and RESTORE.
func checkRestore(t *testing.T, e *engine, p unsealed) bool {
	payload := rdb.Seal(slices.Clip(p.body), rdb.Version(p.version))
	if e.Do("RESTORE", "k", "0", string(payload), "REPLACE").Kind == resp.Error {
		return false
	}
	first := e.Do("DUMP", "k")
	if first.Kind == resp.Null {
		return true // Every field had expired.
	}
	if reply := e.Do("RESTORE", "k", "0", string(first.Text), "REPLACE"); reply.Kind == resp.Error {
		t.Fatalf("%.300q was accepted, and then its dump gave %s", payload, reply.Text)
	}
	// Expired fields can leave a small hash in the large form, with its other order.
	if second := e.Do("DUMP", "k"); !bytes.Equal(slices.Sorted(slices.Values(first.Text[:len(first.Text)-8])),
		slices.Sorted(slices.Values(second.Text[:len(second.Text)-8]))) {
		t.Fatalf("%.300q came back as %.300q", first.Text, second.Text)
	}
	return true
}

func TestDamagedPayloadsAreRefusedOrSound(t *testing.T) {
	e, random := newEngine(t, resp.V2), rand.New(rand.NewPCG(1, 1))
	outcomes := map[bool]int{}
	for _, p := range recordedPayloads(t) {
		for range 100 / (1 + len(p.body)/300) {
			damaged := bytes.Clone(p.body)
			damaged[random.IntN(len(damaged))] ^= byte(random.Uint32()) >> random.IntN(8)
			outcomes[checkRestore(t, e, unsealed{damaged, p.version})]++
		}
	}
	if outcomes[true] == 0 || outcomes[false] == 0 {
		t.Errorf("accepted or not: %v", outcomes)
	}
}

func FuzzRestore(f *testing.F) {
	for _, p := range recordedPayloads(f) {
		f.Add(p.body, p.version)
	}
	f.Fuzz(func(t *testing.T, body []byte, version uint16) {
		checkRestore(t, newEngine(t, resp.V2), unsealed{body, version})
	})
}

func TestRestoreRefusesDuplicatesAndKeepsTheOldValue(t *testing.T) {
	e := newEngine(t, resp.V2)
	e.Do("SET", "k", "old")
	twice := slices.Values([]rdb.Item{{Name: []byte("a")}, {Name: []byte("a"), Score: 1}})
	for _, kind := range []rdb.Kind{rdb.Set, rdb.SortedSet, rdb.Hash} {
		reply := e.Do("RESTORE", "k", "0", string(rdb.CollectionValue(kind, twice).Payload()), "REPLACE")
		if string(reply.Text) != string(errBadPayload) || string(e.Do("GET", "k").Text) != "old" {
			t.Errorf("kind %d: got %s", kind, reply.Raw)
		}
	}
}
