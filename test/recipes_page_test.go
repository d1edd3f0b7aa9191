package test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

// recipe is a section of docs/recipes.md.
type recipe struct {
	title, script string
	steps         []recipeStep
}

// recipeStep is a command and what redis-cli prints for it.
type recipeStep struct {
	args    []string
	printed string
}

func readRecipes(t *testing.T) (recipes []recipe) {
	page, err := os.ReadFile("../docs/recipes.md")
	check(t, err)
	blocks := regexp.MustCompile("(?s)```(lua)?\n(.*?)\n```")
	for _, section := range strings.Split(string(page), "\n## ")[1:] {
		var r recipe
		r.title, _, _ = strings.Cut(section, "\n")
		for _, block := range blocks.FindAllStringSubmatch(section, -1) {
			if block[1] == "lua" {
				r.script = block[2]
				continue
			}
			for _, step := range strings.Split("\n"+block[2], "\n> ")[1:] {
				r.addStep(t, step)
			}
		}
		if len(r.steps) == 0 {
			t.Fatalf("the recipe %q has no commands", r.title)
		}
		recipes = append(recipes, r)
	}
	return recipes
}

func (r *recipe) addStep(t *testing.T, text string) {
	line, printed, _ := strings.Cut(text, "\n")
	words, ok := resp.SplitWords([]byte(line), nil)
	if !ok {
		t.Fatalf("unbalanced quotes in %s", line)
	}
	step := recipeStep{printed: printed}
	for _, word := range words {
		step.args = append(step.args, strings.Replace(string(word), "<script>", r.script, 1))
	}
	r.steps = append(r.steps, step)
}

// follow sends each command through the next connection.
func (r *recipe) follow(t *testing.T, conns []*harness.Conn) {
	for i, step := range r.steps {
		reply := conns[i%len(conns)].Must(step.args...)
		got := printed(reply, "")
		if step.args[0] == "TTL" && reply.Int > 0 {
			// Time passes between commands, so round up to minutes.
			got = fmt.Sprint("(integer) ", (reply.Int+59)/60*60)
		}
		if got != step.printed {
			t.Fatalf("%.60q printed\n%s\nand the page shows\n%s", step.args, got, step.printed)
		}
	}
}

// printed gives a reply as redis-cli does on a terminal.
func printed(reply resp.Value, indent string) string {
	switch reply.Kind {
	case resp.Integer:
		return "(integer) " + string(reply.Text)
	case resp.Bulk:
		return strconv.Quote(string(reply.Text))
	case resp.Array:
		lines := make([]string, len(reply.Items))
		for i, item := range reply.Items {
			lines[i] = fmt.Sprintf("%d) %s", i+1, printed(item, indent+"   "))
		}
		return strings.Join(lines, "\n"+indent)
	default:
		return harness.Format(reply)
	}
}
