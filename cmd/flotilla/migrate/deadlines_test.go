package migrate

import (
	"bytes"
	"testing"
)

func TestPostponeCommandChangesOnlyTheDeadline(t *testing.T) {
	for command, want := range map[string]string{
		"set px px PXAT 5":                   "set px px PXAT 30000000000005",
		"set k v IFEQ ex EX 7":               "set k v IFEQ ex EX 30000000007",
		"set k v KEEPTTL":                    "set k v KEEPTTL",
		"setex k 10 v":                       "setex k 30000000010 v",
		"pexpire k -1":                       "pexpire k -1",
		"pexpireat k 9223372036854775807":    "pexpireat k 9223372036854775807",
		"pexpireat k 30000000000001":         "pexpireat k 60000000000000",
		"hpexpireat k 5 FIELDS 1 f":          "hpexpireat k 30000000000005 FIELDS 1 f",
		"hsetex k PXAT 5 FIELDS 1 px 6":      "hsetex k PXAT 30000000000005 FIELDS 1 px 6",
		"hsetex k FIELDS 1 px 6":             "hsetex k FIELDS 1 px 6",
		"msetex 2 ex 1 px 2 PXAT 3":          "msetex 2 ex 1 px 2 PXAT 30000000000003",
		"rpush k expire 5 px 6 pexpireat 77": "rpush k expire 5 px 6 pexpireat 77",
	} {
		args := bytes.Fields([]byte(command))
		new(heldDeadlines).postponeCommand(string(args[0]), args)
		if got := string(bytes.Join(args, []byte(" "))); got != want {
			t.Errorf("%s became %s, want %s", command, got, want)
		}
	}
}
