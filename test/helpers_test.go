package test

import (
	"strconv"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expectCounters checks that each counter is what was acknowledged, or up to
// inDoubt more.
func expectCounters(t *testing.T, conn *harness.Conn, tally harness.Tally, inDoubt int64) {
	t.Helper()
	for key, acknowledged := range tally.Acknowledged {
		value, err := strconv.ParseInt(harness.Format(conn.Must("GET", key)), 10, 64)
		if err != nil || value < acknowledged || value > acknowledged+inDoubt {
			t.Fatalf("%s is %d (%v), with %d acknowledged and at most %d in doubt", key, value, err, acknowledged, inDoubt)
		}
	}
}
