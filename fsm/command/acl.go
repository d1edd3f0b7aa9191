package command

import (
	"iter"
	"strings"
)

// categoryNames are in the order of the categories' bits.
var categoryNames = [...]string{
	"keyspace", "read", "write", "set", "sortedset", "list", "hash", "string", "bitmap", "hyperloglog", "geo",
	"stream", "pubsub", "admin", "fast", "slow", "blocking", "dangerous", "connection", "transaction", "scripting",
}

// AllCategories holds every category.
const AllCategories Category = 1<<len(categoryNames) - 1

// CategoryNamed returns the category with a name such as "read", in any case, or 0.
func CategoryNamed(name string) Category {
	for bit, known := range categoryNames {
		if is([]byte(name), known) {
			return 1 << bit
		}
	}
	return 0
}

// Names yields the names of the categories in the set, without an @.
func (c Category) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for bit, name := range categoryNames {
			if c&(1<<bit) != 0 && !yield(name) {
				return
			}
		}
	}
}

// HasSortPatterns reports which option of a SORT, "BY" or "GET", is the first to
// name keys by a pattern. Only a user who may read every key may use one.
func HasSortPatterns(args [][]byte) (option string, found bool) {
	for i := 2; i+1 < len(args); i++ {
		switch {
		case is(args[i], "limit"):
			i += 2
		case is(args[i], "store"):
			i++
		case is(args[i], "get") || is(args[i], "by") && parseSortPattern(args[i+1]).hasStar:
			return strings.ToUpper(string(args[i])), true
		case is(args[i], "by"):
			i++
		}
	}
	return "", false
}

func aclRows() []Spec {
	const (
		open  = NoScript | Loading | Stale
		admin = open | Admin
	)
	noFile := []string{"Always an error, as in a Redis without an ACL file: the cluster itself keeps its users on disk."}
	return []Spec{
		{Name: "acl", Arity: -2, Summary: "Manages users and what they may do."},
		{Name: "acl|cat", Arity: -2, Flags: open, Usage: "[<category>]",
			Summary: "Lists the categories, or the commands in one."},
		{Name: "acl|deluser", Arity: -3, Flags: admin, Usage: "<username> [<username> ...]",
			Summary: "Deletes users and closes their connections, on every node."},
		{Name: "acl|dryrun", Arity: -4, Flags: admin, Usage: "<username> <command> [<arg> ...]",
			Summary: "Says whether a user may run a command, without running it."},
		{Name: "acl|genpass", Arity: -2, Flags: open, Usage: "[<bits>]",
			Summary: "Returns a random password."},
		{Name: "acl|getuser", Arity: 3, Flags: admin, Usage: "<username>",
			Summary: "Returns a user's rules."},
		helpRow("acl"),
		{Name: "acl|list", Arity: 2, Flags: admin, Summary: "Returns every user's rules."},
		{Name: "acl|load", Arity: 2, Flags: admin, Differs: noFile, Summary: "Would read users from a file."},
		{Name: "acl|log", Arity: -2, Flags: admin, Usage: "[<count> | RESET]",
			Summary: "Lists or clears the recent denials of all nodes."},
		{Name: "acl|save", Arity: 2, Flags: admin, Differs: noFile, Summary: "Would write users to a file."},
		{Name: "acl|setuser", Arity: -3, Flags: admin, Usage: "<username> [<rule> ...]",
			Summary: "Creates or changes a user, durably and on every node.",
			Differs: []string{"It cannot take a password that `--password` gave from the default user, since the node would give it back."}},
		{Name: "acl|users", Arity: 2, Flags: admin, Summary: "Lists the users' names."},
		{Name: "acl|whoami", Arity: 2, Flags: open, Summary: "Returns the name of the connection's user."},
	}
}
