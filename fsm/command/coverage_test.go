package command

import (
	"testing"

	"github.com/flotilla-cache/flotilla/internal/transcript"
)

// TestTranscripts replays each of these commands in both protocols.
func TestEveryCommandHasATranscript(t *testing.T) {
	table, covered := NewTable(), map[*Spec]bool{}
	for _, path := range transcriptPaths(t) {
		for words := range transcript.Load(t, path).Commands() {
			if spec, err := table.Lookup(toBytes(words)); err == nil {
				covered[spec] = true
			}
		}
	}
	for _, spec := range table.All() {
		if spec.Run != nil && !covered[spec] {
			t.Errorf("no transcript in testdata runs %s", spec.Name)
		}
	}
}
