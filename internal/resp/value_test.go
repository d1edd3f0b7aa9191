package resp

import (
	"errors"
	"testing"
)

func TestWrittenRepliesParseBack(t *testing.T) {
	for version, want := range map[Version]string{
		V2: "*6\r\n*2\r\n$1\r\nk\r\n$3\r\n1.5\r\n$-1\r\n*-1\r\n:1\r\n$2\r\nhi\r\n-ERR a b\r\n",
		V3: "*6\r\n%1\r\n$1\r\nk\r\n,1.5\r\n_\r\n_\r\n#t\r\n=6\r\ntxt:hi\r\n-ERR a b\r\n",
	} {
		w := Writer{Version: version}
		mark := w.Mark()
		w.Map(1)
		w.BulkString("k")
		w.Double(1.5)
		w.Null()
		w.NullArray()
		w.Bool(true)
		w.Verbatim("hi")
		w.Error("ERR a\nb")
		w.Wrap(mark, (*Writer).Array, 6)
		if string(w.Buf) != want {
			t.Fatalf("RESP%d: wrote %q", version, w.Buf)
		}
		v, err := ParseValue(w.Buf)
		if err != nil || string(v.Raw) != want || string(v.Items[0].Items[1].Text) != "1.5" || v.Items[2].Kind != Null {
			t.Errorf("RESP%d: parsed %+v, %v", version, v, err)
		}
		for size := range len(w.Buf) {
			if _, err := ParseValue(w.Buf[:size]); !errors.Is(err, ErrIncomplete) {
				t.Errorf("RESP%d: %d bytes gave %v", version, size, err)
			}
		}
	}
}
