package command

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var updateReference = flag.Bool("update", false, "rewrite docs/commands.md from the table")

const (
	referencePath    = "../../docs/commands.md"
	referenceCommand = "go test ./fsm/command -run TestReference -update"

	referenceIntro = `# Commands

Each command takes the arguments of Redis 7.4 and gives its replies and errors, in RESP2 and RESP3, except as listed under
its table. Any command may name any keys together, on any node. There are 16 databases, and a string holds up to 512 MB.
A HELP subcommand answers with the summaries on this page.

This page is generated from the command table by ` + "`" + referenceCommand + "`.\n"
)

func TestReference(t *testing.T) {
	want := reference(t, NewTable())
	if *updateReference {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referencePath); err != nil || string(got) != want {
		t.Errorf("docs/commands.md does not match the command table. To rewrite it, run:\n\t%s", referenceCommand)
	}
}

type referenceSection struct {
	group Group
	title string
}

func referenceSections() []referenceSection {
	return []referenceSection{
		{GroupGeneric, "Keys"}, {GroupString, "Strings"}, {GroupBitmap, "Bitmaps"}, {GroupHash, "Hashes"},
		{GroupList, "Lists"}, {GroupSet, "Sets"}, {GroupSortedSet, "Sorted sets"}, {GroupGeo, "Places"},
		{GroupHyperLogLog, "HyperLogLog"}, {GroupStream, "Streams"}, {GroupIDs, "Ids"}, {GroupPubSub, "Publish and subscribe"},
		{GroupTransactions, "Transactions"}, {GroupScripting, "Scripts and functions"},
		{GroupConnection, "Connection"}, {GroupServer, "Server"}, {GroupCluster, "Cluster"},
	}
}

func reference(t *testing.T, table *Table) string {
	groups := make(map[Group][]*Spec)
	for _, s := range table.All() {
		if !strings.HasSuffix(s.Summary, ".") {
			t.Errorf("%s needs a sentence as its Summary", s.Name)
		}
		groups[s.Group] = append(groups[s.Group], s)
	}
	var links []string
	var body strings.Builder
	for _, section := range referenceSections() {
		if specs := groups[section.group]; len(specs) > 0 {
			links = append(links, fmt.Sprintf("[%s](#%s)", section.title, strings.ReplaceAll(strings.ToLower(section.title), " ", "-")))
			writeSection(&body, section.title, specs)
		}
		delete(groups, section.group)
	}
	for group := range groups {
		t.Errorf("referenceSections lacks the group %q", group)
	}
	return referenceIntro + "\n" + strings.Join(links, " ·\n") + "\n" + body.String()
}

func displayName(name string) string {
	return "`" + strings.ToUpper(strings.ReplaceAll(name, "|", " ")) + "`"
}

// writeSection gives a difference once, with all the commands that have it.
func writeSection(page *strings.Builder, title string, specs []*Spec) {
	slices.SortFunc(specs, func(a, b *Spec) int { return strings.Compare(displayName(a.Name), displayName(b.Name)) })
	fmt.Fprintf(page, "\n## %s\n\n| Command | What it does |\n|---|---|\n", title)
	var differences []string
	sharedBy := make(map[string][]string)
	for _, s := range specs {
		if len(s.Subcommands) == 0 || s.Arity == -1 {
			fmt.Fprintf(page, "| %s | %s |\n", displayName(s.Name), strings.ReplaceAll(s.Summary, "|", `\|`))
		}
		for _, difference := range s.Differs {
			if sharedBy[difference] == nil {
				differences = append(differences, difference)
			}
			sharedBy[difference] = append(sharedBy[difference], displayName(s.Name))
		}
	}
	if len(differences) > 0 {
		page.WriteString("\nDifferences from Redis:\n\n")
	}
	for _, difference := range differences {
		fmt.Fprintf(page, "- %s: %s\n", strings.Join(sharedBy[difference], ", "), difference)
	}
}
