//go:build peers

package differential

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

var (
	commandCount = flag.Int("commands", 10_000, "how many commands to compare in each protocol")
	firstSeed    = flag.Uint64("seed", 1, "the seed of the first round")
	flotillaPath = flag.String("flotilla", "", "a flotilla `program` (default: build this tree)")
	oraclePath   = flag.String("oracle", "", "a Redis 7.4 `program`, or 8.4 and up for the later commands (default: from PATH)")
)

func TestEngineAnswersAsRedis(t *testing.T) {
	compareInBothProtocols(t, false, newEngine)
}

func TestThreeShardsAnswerAsRedis(t *testing.T) {
	options := harness.Steady(3)
	options.Binary = *flotillaPath
	cluster := harness.StartCluster(t, options)
	compareInBothProtocols(t, true, func(t *testing.T, version resp.Version) Server {
		return connect(t, cluster.Nodes[version-resp.V2].Addr, version)
	})
}

func compareInBothProtocols(t *testing.T, atomic bool, subject func(*testing.T, resp.Version) Server) {
	const mostDifferences = 10
	oracle, rules := startOracle(t)
	for _, version := range []resp.Version{resp.V2, resp.V3} {
		t.Run(fmt.Sprint("RESP", version), func(t *testing.T) {
			c := Comparison{
				Generator: New(Options{Rules: []Rules{rules}, Atomic: atomic}),
				Subject:   subject(t, version), Oracle: connect(t, oracle.Addr, version), Version: version,
			}
			// The protocols take turns, so that each sees other commands.
			seed, differences := 2*(*firstSeed)+uint64(version-resp.V2), 0
			for ; c.Sent < *commandCount && differences < mostDifferences; seed += 2 {
				if err := c.Round(seed); err != nil {
					t.Errorf("with -seed %d: %v", seed/2, err)
					differences++
				}
			}
			t.Logf("%d commands agreed, up to seed %d", c.Sent, seed/2-1)
		})
	}
}

// startOracle also returns the rules that the server's version can judge.
func startOracle(t *testing.T) (*harness.Redis, Rules) {
	path := *oraclePath
	if path == "" {
		var err error
		if path, err = harness.FindRedis(); err != nil {
			t.Fatal(err)
		}
	}
	oracle := harness.StartRedis(t, []string{path}, "--locale-collate", "C")
	conn := oracle.Dial()
	if strings.Contains(harness.Format(conn.Must("INFO", "server")), "redis_version:7.4.") {
		return oracle, Redis74
	}
	if conn.Must("COMMAND", "INFO", "msetex").Items[0].Kind == resp.Null {
		t.Fatalf("%s is neither Redis 7.4 nor 8.4 or later", path)
	}
	return oracle, Redis8
}

func connect(t *testing.T, addr string, version resp.Version) Server {
	conn := harness.Dial(t, addr)
	conn.Must("HELLO", fmt.Sprint(version))
	return func(pipeline []Command) []resp.Value {
		for _, c := range pipeline {
			conn.Send(c.Args...)
		}
		if err := conn.Flush(); err != nil {
			t.Fatal(err)
		}
		replies := make([]resp.Value, len(pipeline))
		for i, c := range pipeline {
			var err error
			if replies[i], err = conn.Receive(); err != nil && replies[i].Kind != resp.Error {
				t.Fatalf("%s at %s: %v", c, addr, err)
			}
		}
		return replies
	}
}
