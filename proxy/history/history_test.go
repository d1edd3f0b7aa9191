package history

import (
	"fmt"
	"slices"
	"testing"
)

func TestAnEntryKeepsAShortCopy(t *testing.T) {
	var log SlowLog
	args := slices.Repeat([][]byte{[]byte("arg")}, 34)
	log.Add(SlowCommand{Args: args}, 1)
	args[0][0] = 'X'
	if kept := log.Newest(9).Entries[0].Args; len(kept) != 32 || string(kept[0]) != "arg" || string(kept[31]) != "... (3 more arguments)" {
		t.Errorf("it has kept %q", kept)
	}
	if log.Add(SlowCommand{}, 0); log.Newest(9).Len != 0 {
		t.Error("a log of length 0 has entries")
	}
}

func TestMergedLogsReadAsOne(t *testing.T) {
	merged := MergeSlow([]SlowPage{
		{Entries: []SlowCommand{{UnixMicros: 40}, {UnixMicros: 10}}, Len: 2, Added: 7},
		{Entries: []SlowCommand{{UnixMicros: 30}, {UnixMicros: 20}}, Len: 2, Added: 2},
	}, 10, 3)
	var got []string
	for _, entry := range merged.Entries {
		got = append(got, fmt.Sprint(entry.ID, "@", entry.UnixMicros))
	}
	if fmt.Sprint(got, merged.Len) != "[8@40 7@30 6@20] 3" {
		t.Errorf("got %v of %d", got, merged.Len)
	}
}

func TestSpikesMergeBySecondAndAreBounded(t *testing.T) {
	var one, other Latency
	one.Add("command", Spike{0, 900})
	for second := range int64(200) {
		one.Add("command", Spike{second + 1, 5})
	}
	other.Add("command", Spike{200, 7})
	events := one.Read()
	events.Add(other.Read())
	if series := events["command"]; len(series.Spikes) != maxSpikes || series.Latest() != (Spike{200, 7}) || series.MaxMillis != 900 {
		t.Errorf("got %+v", series)
	}
}
