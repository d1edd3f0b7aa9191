package group

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/cluster/disk/disktest"
)

func TestFlippedBitInBoltIsReported(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1, realFiles, func(c *cluster) { c.config.Log = BoltLog })
	n := c.nodes[0]
	_, reign := c.leader()
	must(t, reign.Propose([]byte("a recognisable entry")))
	c.write(3, 600)
	must(t, n.Close())
	config := Config{Group: c.config.Group, Self: n.id, Dir: n.dir, Log: BoltLog}
	whole, err := os.ReadFile(config.boltPath())
	must(t, err)
	damaged := map[string][]byte{"both meta pages": append(make([]byte, 2*os.Getpagesize()), whole[2*os.Getpagesize():]...)}
	for _, text := range []string{"recognisable", "log kind", recordKey} { // in every copy, for old pages hold some
		damaged[text] = bytes.ReplaceAll(whole, []byte(text), append([]byte{text[0] ^ 1}, text[1:]...))
	}
	for page, what := range []string{"the first meta page", "the second meta page"} {
		damaged[what] = bytes.Clone(whole)
		damaged[what][page*os.Getpagesize()+64] ^= 1
	}
	damaged["page headers"] = bytes.Clone(whole)
	for page := 2 * os.Getpagesize(); page < len(whole); page += os.Getpagesize() {
		damaged["page headers"][page+3] ^= 1
	}
	for what, data := range damaged {
		must(t, os.WriteFile(config.boltPath(), data, 0o600))
		if err := newGroup(config.withDefaults()).openFiles(); !IsDamage(err) || !strings.Contains(err.Error(), config.boltPath()) {
			t.Errorf("damage to %s gave: %v", what, err)
		}
	}
}

func writeSnapshot(t testing.TB, state []byte) []byte {
	file, err := disktest.New().Dir("d").Create("s")
	must(t, err)
	w := newSnapshotWriter(file, configurationEntry(1, 1, ReplicaID{1, 1}).Data)
	_, err = w.Write(state)
	must(t, err)
	must(t, w.finish(&raft.SnapshotMeta{Index: 9, Term: 2}))
	size, err := file.Size()
	must(t, err)
	data, err := io.ReadAll(io.NewSectionReader(file, 0, size))
	must(t, err)
	return data
}

func readSnapshot(t testing.TB, data []byte) ([]byte, error) {
	file, err := disktest.New().Dir("d").Create("s")
	must(t, err)
	_, err = file.WriteAt(data, 0)
	must(t, err)
	r := &snapshotReader{group: newGroup(Config{Logger: slog.New(slog.DiscardHandler)}), file: file, path: "s"}
	if _, err := r.readHeader(); err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func TestNewerSnapshotFormatIsRefused(t *testing.T) {
	data := writeSnapshot(t, []byte("state"))
	data[0]++
	withChecksum(data[:snapshotHeaderBytes])
	if _, err := readSnapshot(t, data); err == nil || IsDamage(err) || !strings.Contains(err.Error(), "format 2, and this build reads format 1") {
		t.Fatal(err)
	}
}

// FuzzSnapshotDamage overwrites part of a snapshot, which must then be refused or read as written.
func FuzzSnapshotDamage(f *testing.F) {
	f.Add([]byte("state"), uint16(60), []byte{1})
	f.Fuzz(func(t *testing.T, state []byte, offset uint16, patch []byte) {
		data := writeSnapshot(t, state)
		copy(data[int(offset)%len(data):], patch)
		if got, err := readSnapshot(t, data); !bytes.HasPrefix(state, got) || err == nil && len(got) != len(state) {
			t.Fatalf("wrote %x and read %x, %v", state, got, err)
		}
	})
}

// FuzzSnapshotHeader gets past the checksums of the header and the configuration.
func FuzzSnapshotHeader(f *testing.F) {
	whole := writeSnapshot(f, nil)
	f.Add(whole[:snapshotHeaderBytes], whole[snapshotHeaderBytes+checksumBytes:len(whole)-checksumBytes])
	f.Fuzz(func(t *testing.T, header, configuration []byte) {
		file, err := disktest.New().Dir("d").Create("s")
		must(t, err)
		w := &snapshotWriter{file: file}
		for _, block := range [][]byte{header, configuration} {
			w.block = bytes.Clone(block)
			w.flush()
		}
		data, err := io.ReadAll(io.NewSectionReader(file, 0, w.offset))
		must(t, err)
		if state, _ := readSnapshot(t, data); len(state) > len(data) {
			t.Fatalf("read %d bytes out of %d", len(state), len(data))
		}
	})
}

func FuzzDecodeAppend(f *testing.F) {
	f.Add(appendRequest(nil, &raft.AppendEntriesRequest{Term: 2, PrevLogEntry: 5, Entries: []*raft.Log{{Term: 2, Data: []byte("x")}}}, 4))
	f.Fuzz(func(t *testing.T, body []byte) {
		request, goal, err := decodeRequest(body)
		if err != nil {
			return
		}
		encoded := appendRequest(nil, request, goal)
		again, goal, err := decodeRequest(encoded)
		if err != nil || !bytes.Equal(encoded, appendRequest(nil, again, goal)) {
			t.Fatalf("%x does not survive a round trip: %v", body, err)
		}
	})
}
