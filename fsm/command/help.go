package command

import (
	"strings"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// helpRow returns the row of a container's HELP, which any shard can answer.
func helpRow(container string) Spec {
	return Spec{Name: container + "|help", Arity: 2, Flags: Loading | Stale, Summary: "Lists the subcommands.",
		Run: func(c *Call) error {
			c.Spec.WriteHelp(c.Reply)
			return nil
		}}
}

// WriteHelp writes the reply to the HELP of s, which is a container or one of
// its subcommands.
func (s *Spec) WriteHelp(w *resp.Writer) {
	if s.Container != nil {
		s = s.Container
	}
	w.Array(1 + 2*len(s.Subcommands))
	w.Simple(strings.ToUpper(s.Name) + " <subcommand> [<argument> ...] runs one of these:")
	for _, sub := range s.Subcommands {
		w.Simple(strings.TrimSpace(strings.ToUpper(sub.Name[len(s.Name)+1:]) + " " + sub.Usage))
		w.Simple("    " + sub.Summary)
	}
}
