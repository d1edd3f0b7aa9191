package migrate

import (
	"bytes"
	"testing"
)

func TestWithoutProducerLeavesTheEntry(t *testing.T) {
	for command, want := range map[string]string{
		"xadd idmp IDMP p 1 5-0 idmp keepref":                     "xadd idmp 5-0 idmp keepref",
		"xadd s NOMKSTREAM MAXLEN = 5 KEEPREF IDMPAUTO p 5-0 a b": "xadd s NOMKSTREAM MAXLEN = 5 5-0 a b",
		"xadd s MINID 3 5-0 idmpauto b":                           "xadd s MINID 3 5-0 idmpauto b",
		"xadd s maxlen":                                           "xadd s maxlen",
	} {
		if got := bytes.Join(withoutProducer(bytes.Fields([]byte(command))), []byte(" ")); string(got) != want {
			t.Errorf("%s became %s, want %s", command, got, want)
		}
	}
}
