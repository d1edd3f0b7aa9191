package formats

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

var recordAs = flag.String("record", "", "write this build's data directory to testdata/NAME.zip")

const repliesFile = "replies.json"

func TestMain(m *testing.M) { harness.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNode(t *testing.T) *harness.Node {
	return harness.NewCluster(t, harness.Options{Nodes: 1, Flags: []string{"--shards", "2", "--log-retention", "64kb", "--request-timeout", "60s"}}).Nodes[0]
}

func archives(t *testing.T) []string {
	paths, err := filepath.Glob("testdata/*.zip")
	if check(t, err); len(paths) == 0 {
		t.Fatal("testdata has no archive")
	}
	return paths
}

// unpack returns a node that has yet to start on a stored directory.
func unpack(t *testing.T, path string) (node *harness.Node, replies map[string]string) {
	archive, err := zip.OpenReader(path)
	check(t, err)
	defer archive.Close()
	node = newNode(t)
	check(t, os.CopyFS(node.Dir, archive))
	data, err := fs.ReadFile(archive, repliesFile)
	check(t, err)
	check(t, json.Unmarshal(data, &replies))
	return node, replies
}

func expectReplies(t *testing.T, node *harness.Node, replies map[string]string) {
	node.Start()
	node.WaitReady()
	conn := node.Dial()
	for question, want := range replies {
		if got := ask(conn, question); got != want {
			t.Errorf("%s gave %s, and %s before it was stored", question, got, want)
		}
	}
}

func TestStoredDirectoriesOpenWhole(t *testing.T) {
	if *recordAs != "" {
		record(t, filepath.Join("testdata", *recordAs+".zip"))
	}
	for _, path := range archives(t) {
		node, replies := unpack(t, path)
		expectReplies(t, node, replies)
		conn := node.Dial()
		conn.Expect("OK", "SET", "written", "now")
		if id := conn.Must("ID.NEXT", "sequence").Int; id <= idsDrawn {
			t.Errorf("the sequence went back to %d", id)
		}
	}
}

func TestNewerFormatsAreRefusedAndLeftAlone(t *testing.T) {
	binary := func(checksumAt int) func([]byte) []byte {
		return func(data []byte) []byte {
			data[0] = 99
			data[checksumAt]++ // with the old checksum, the version would count as damage
			return data
		}
	}
	for pattern, raise := range map[string]func([]byte) []byte{
		"identity.json": func(data []byte) []byte {
			return []byte(strings.Replace(string(data), `"version":1`, `"version":99`, 1))
		},
		"shards/*/log/*.log":            binary(24),
		"shards/*/snapshots/*.snapshot": binary(48),
	} {
		t.Run(filepath.Ext(pattern), func(t *testing.T) {
			t.Parallel()
			node, replies := unpack(t, archives(t)[0])
			paths, err := filepath.Glob(filepath.Join(node.Dir, pattern))
			check(t, err)
			original, err := os.ReadFile(paths[0])
			check(t, err)
			check(t, os.WriteFile(paths[0], raise([]byte(string(original))), 0o600))
			node.Start()
			if code, log := node.Wait(), node.Log(); code <= 0 || !strings.Contains(log, paths[0]) || !strings.Contains(log, " 99, and this build reads ") {
				t.Fatalf("the node exited with %d:\n%s", code, log)
			}
			check(t, os.WriteFile(paths[0], original, 0o600))
			expectReplies(t, node, replies)
		})
	}
}
