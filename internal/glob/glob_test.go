package glob

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"", "", true}, {"*", "", false}, {"", "a", false}, {"a**", "a", true},
		{"user:*:name", "user:1:2:name", true}, {"user:*:name", "user:1:names", false},
		{"?b", "ab", true}, {"?", "ab", false},
		{"[a-c]", "b", true}, {"[c-a]", "b", true}, {"[^a-c]", "b", false}, {"[^a-c]x", "dx", true},
		{"[]", "a", false}, {"[^]", "a", true}, {"[ab", "b", true}, {`[\]]`, "]", true},
		{`\*`, "*", true}, {`\*`, "a", false}, {`a\`, `a\`, true},
		{strings.Repeat("a*", 200) + "b", strings.Repeat("a", 2000), false},
	} {
		if got := Match([]byte(c.pattern), []byte(c.text)); got != c.want {
			t.Errorf("Match(%q, %q) = %v", c.pattern, c.text, got)
		}
	}
}

func TestLongRetriesGoToTheAutomaton(t *testing.T) {
	pattern, text := "*"+strings.Repeat("a?[ab]", MaxPatternBytes/8)+"b*c", strings.Repeat("a", 200_000)
	if Match([]byte(pattern), []byte(text+"c")) || !Match([]byte(pattern), []byte(text+"bac")) {
		t.Error("wrong verdict")
	}
}

func FuzzAutomatonAgreesWithRetries(f *testing.F) {
	f.Add("a*[^b-d]?\\**[x", "aaz?*zx")
	f.Add(strings.Repeat("a*?", 50), strings.Repeat("ab", 60))
	f.Fuzz(func(t *testing.T, pattern, text string) {
		if want := Match([]byte(pattern), []byte(text)); text != "" && newAutomaton([]byte(pattern)).match([]byte(text)) != want {
			t.Errorf("the automaton does not say %v", want)
		}
	})
}
