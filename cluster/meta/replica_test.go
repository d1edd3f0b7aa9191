package meta

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestDamagedMetadataIsRebuiltFromOtherMembers(t *testing.T) {
	t.Parallel()
	nodes := found(t, 3)
	if err := nodes[0].Update(deadline(t, patience), Put("table", "key", []byte("recognisable"))); err != nil {
		t.Fatal(err)
	}
	n := nodes[0]
	lost := n.Group().Self()
	eventually(t, "the update is in the log", func() bool {
		return n.Group().Status().AppliedIndex == leaderOf(t, nodes...).Group().Status().LastIndex
	})
	n.stop()
	paths := []string{n.dir.file(stateFile), filepath.Join(n.dir.file(groupFolder), fmt.Sprint(lost.Placement), "raft.db")}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(path, bytes.ReplaceAll(data, []byte("recognisable"), []byte("secognisable")), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}

	n = n.reopen()
	join(t, n)
	if value, _ := n.State().Table("table").Get("key"); string(value) != "recognisable" {
		t.Fatalf("the value is %q", value)
	}
	eventually(t, "a new replica votes in place of the damaged one", func() bool {
		voters := n.Group().Status().Voters
		return len(voters) == 3 && slices.Contains(voters, n.Group().Self()) && !slices.Contains(voters, lost)
	})
	for _, path := range paths {
		if !strings.Contains(n.logged(), path+" is damaged") {
			t.Errorf("the log does not name %s", path)
		}
	}
	nodes[1].stop()
	n = n.reopen()
	join(t, n)
	if err := n.Update(deadline(t, patience), Put("table", "key", nil)); err != nil {
		t.Fatal(err)
	}
}
