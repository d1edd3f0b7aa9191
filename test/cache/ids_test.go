package cache

import (
	"strconv"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

func TestIdsThroughAnyNode(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	a, b, names := cluster.Nodes[0].Dial(), cluster.Nodes[1].Dial(), cluster.WaitSettled().Keys("s")
	for _, name := range names {
		a.Expect("1", "ID.NEXT", name, "5")
		b.Expect("6", "ID.NEXT", name)
	}
	const both = "return {redis.call('id.next', KEYS[1]), redis.call('id.next', KEYS[2]), type(redis.call('id.snowflake'))}"
	a.Expect("[7 7 string]", "EVAL", both, "2", names[0], names[1])
	a.Expect("OK", "MULTI")
	a.Expect("QUEUED", "FLUSHALL")
	a.Expect("QUEUED", "ID.NEXT", names[2])
	a.Expect("QUEUED", "ID.LIST")
	if replies := a.Must("EXEC").Items; replies[1].Int != 7 || len(replies[2].Items) != 3 {
		t.Errorf("the transaction gave %s and %s", harness.Format(replies[1]), harness.Format(replies[2]))
	}

	a.Expect("OK", "ID.SUSPEND")
	cluster.Kill()
	cluster.Start()
	a, b = cluster.Nodes[0].Dial(), cluster.Nodes[1].Dial()
	b.ExpectError("ID.RESUME", "ID.NEXT", names[0])
	b.ExpectError("ID.RESUME", "EVAL", both, "2", names[0], names[0])
	b.ExpectError("ID.RESUME", "EVAL", both, "2", names[0], names[1])
	b.Expect("100", "ID.RAISE", names[0], "100")
	a.Expect("OK", "ID.RESUME")
	b.Expect("101", "ID.NEXT", names[0])
	b.Expect("7", "ID.PEEK", names[1])

	before := time.Now().UnixMilli()
	id := a.Must("ID.SNOWFLAKE")
	if at := b.Must("ID.DECODE", string(id.Text)).Items[1].Int; id.Kind != resp.Bulk || at < before || at > time.Now().UnixMilli()+10 {
		t.Errorf("%s has the time %d, and was made after %d", id.Raw, at, before)
	}
	b.Expect("[unix-ms 1735689600005 worker 6 sequence 7]", "ID.DECODE", strconv.Itoa(5<<22|6<<12|7))
	if n := len(a.Must("ID.SNOWFLAKE", "100000").Items); n != 100_000 {
		t.Errorf("got %d snowflakes", n)
	}
	for _, count := range []string{"0", "100001", "x"} {
		a.ExpectError("from 1 to 100000", "ID.SNOWFLAKE", count)
	}
	a.ExpectError("a snowflake is", "ID.DECODE", "1.5e17")
}
