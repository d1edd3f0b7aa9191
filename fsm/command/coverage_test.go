package command

import (
	"bytes"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/resp"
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
		if spec.Run != nil && !covered[spec] && !isHelp(spec) && spec.Group != GroupIDs {
			t.Errorf("no transcript in testdata runs %s", spec.Name)
		}
	}
}

func isHelp(spec *Spec) bool { return strings.HasSuffix(spec.Name, "|help") }

// HELP has no transcript, since its text is not Redis's.
func TestHelpNamesEachSubcommand(t *testing.T) {
	e := newEngine(t, resp.V2)
	for _, spec := range e.table.All() {
		if spec.Run == nil || !isHelp(spec) {
			continue
		}
		lines := e.Do(spec.Container.Name, "help").Raw
		for _, sub := range spec.Container.Subcommands {
			if _, name, _ := strings.Cut(sub.Name, "|"); !bytes.Contains(lines, []byte("\n+"+strings.ToUpper(name))) {
				t.Errorf("%s does not list %s", spec.Name, name)
			}
		}
	}
}
