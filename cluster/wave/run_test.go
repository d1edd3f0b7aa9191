package wave

import (
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm/command"
)

func TestASignalWaitsForTheWritesOfOtherShards(t *testing.T) {
	table := command.NewTable()
	// Each command is followed by its shard, and the bar stands where the wave must end.
	for _, pipeline := range []string{
		"hset:a set:b get:c |",
		"hset:a get:b lpush:a |",
		"lpush:a lpush:b lpush:c |",
		"hset:a | lpush:b",
		"zadd:a | lpush:b",
		"lpush:a set:b | lpush:b",
		"set:a lpush:a | lpush:b",
	} {
		var writes waveWrites
		runs := map[string]*run{"a": {}, "b": {}, "c": {}}
		want := true
		for word := range strings.FieldsSeq(pipeline) {
			name, shard, isCommand := strings.Cut(word, ":")
			if !isCommand {
				want = false
			} else if writes.admit(table.Named(name), runs[shard]) != want {
				t.Errorf("%s: whether %s joins the wave should be %v", pipeline, word, want)
			}
		}
	}
}
