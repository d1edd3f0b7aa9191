package redistest

import (
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

func TestRender(t *testing.T) {
	for _, test := range []struct {
		leeway      Leeway
		version     resp.Version
		reply, want string
	}{
		{Leeway{}, resp.V2, "*6 +OK :1 $1 1 $-1 *-1 *0", `[+OK 1 "1" nil *nil []]`},
		{Leeway{}, resp.V3, "*5 _ $-1 ,1.5 ~0 %1 +a #t", `[nil $nil ,1.5 ~[] {+a #t}]`},
		{Leeway{}, resp.V2, "_", `_nil`},
		{Leeway{Unordered: true}, resp.V2, "*2 *2 :9 :1 *2 :3 :2", `[[3 2] [9 1]]`},
		{Leeway{Unordered: true}, resp.V3, "%2 +b :1 +a :2", `{+a 2 +b 1}`},
		{Leeway{Pairs: true}, resp.V2, "*2 $1 0 *4 +b :1 +a :2", `["0" [+a 2 +b 1]]`},
		{Leeway{Pairs: true}, resp.V3, "*2 *2 +b :1 *2 +a :2", `[[+a 2] [+b 1]]`},
		{Leeway{Shape: true}, resp.V2, "*5 :7 :-2 $1 x $-1 -ERR", `[:? -2 $? nil -ERR]`},
		{Leeway{Hide: []string{"idle", "2"}}, resp.V2, "*4 $4 idle :5 :6 :7", `["idle" :? :? 7]`},
	} {
		reply, err := resp.ParseValue([]byte(strings.ReplaceAll(test.reply+" ", " ", "\r\n")))
		if err != nil {
			t.Fatal(err)
		}
		if got := test.leeway.Render(reply, test.version); got != test.want {
			t.Errorf("%s with %+v: got %s, want %s", test.reply, test.leeway, got, test.want)
		}
	}
}
