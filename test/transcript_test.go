package test

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/transcript"
	"github.com/flotilla-cache/flotilla/test/harness"
)

var recordFrom = flag.String("record", "", "rewrite the transcripts that -run selects from this redis-server `program`")

// TestTranscripts holds what only a whole cluster can answer against the replies
// of a real Redis.
func TestTranscripts(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			if *recordFrom != "" {
				transcript.Record(t, path, *recordFrom)
			}
			for i, version := range []resp.Version{resp.V2, resp.V3} {
				conn := harness.Dial(t, cluster.Nodes[i].Addr)
				conn.Must("HELLO", fmt.Sprint(version))
				conn.Must("FLUSHALL")
				transcript.Load(t, path).Replay(t, replayed{t, conn}, version)
			}
		})
	}
}

type replayed struct {
	t    *testing.T
	conn *harness.Conn
}

func (r replayed) Do(args ...string) resp.Value {
	reply, err := r.conn.Do(args...)
	if harness.ErrorCode(err) == "" {
		check(r.t, err)
	}
	return reply
}

func (replayed) Sleep(d time.Duration)      { time.Sleep(d) }
func (replayed) Events() []transcript.Event { return nil }
