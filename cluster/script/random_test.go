//go:build peers

package script

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/redistest"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

var randomPrograms = flag.Int("programs", 500, "how many random programs to compare with Redis")

// TestRandomProgramsAgreeWithRedis guards the rewriter, which steers round the
// mistakes of gopher-lua's compiler: they show only in rare shapes of code.
func TestRandomProgramsAgreeWithRedis(t *testing.T) {
	redis, ours := redistest.Start(t, "redis-server").Dial(t, resp.V2), newServer(t, resp.V2)
	for seed := range *randomPrograms {
		source := (&programWriter{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}).program()
		if got, want := ours.Do("EVAL", source, "0"), redis.Do("EVAL", source, "0"); string(got.Raw) != string(want.Raw) {
			t.Fatalf("seed %d:\n%s\ngave %q\nwant %q", seed, source, got.Raw, want.Raw)
		}
	}
}

// The grammar of the programs. In a form, S is a statement, B a block, V a
// variable, T a table, N a number and E any value.
var forms = map[byte][]string{
	'S': {
		"V = E", "V, V = E, E", "V, T.x = E, E", "T[N], V = E", "T[N] = E", "T.x = E", "local V = E", "local V, V = E", "local V",
		"local V, V, V = E, E", "note(E)", "note(E, E)", "note(E)", "if E then B end", "if E then B else B end",
		"if E then B elseif E then B else B end", "do B end", "for V = 1, 2 do B end", "for V = 3, 1, -2 do B if E then break end B end",
		"for V, V in ipairs({N, E, E}) do B end", "do local i = 0 while i < 2 and E do i = i + 1 B end end",
		"do local i = 0 repeat local V = E i = i + 1 B until i > 1 or E end", "while true do B do break end end",
		"later[#later + 1] = function(...) V = E return E, E end", "note((function(V, ...) B return E, E end)(E, E))",
		"note(pcall(function(...) B error(nil) end, E))", "if E then return finish(E) end",
	},
	'B': {"S", "S; S", "S; S; S"},
	'V': {"a", "b", "c", "d"},
	'T': {"t", "u", "(E and t or u)"},
	'N': {"1", "2", "0", "7", "300", "num(E)", "N + N", "N - N", "(N) * 2", "- num(V)", "num(V) % 3", "#str(E)", "select('#', E, E)", "'3' + N", "(E and N or N)"},
	'E': {
		"V", "V", "V", "nil", "true", "false", "'s'", "N", "T.x", "T[N]", "...", "(...)", "two(E, E)", "(two(E, E))", "none()",
		"not (E)", "(E and E)", "(E or E)", "(E and E or E)", "((E or E) and E)", "(not V or E)", "(E == E)", "(V ~= E)", "(N < N)", "(N >= N)",
		"(str(E) .. N .. 'x')", "({E, E, x = E})[N]", "({[N] = E}).x", "({x = E, E})[1]", "t:first(E, E)", "unpack({E, E}, 1, 2)",
	},
}

// leaves counts the first forms of each kind, which end a recursion soon.
var leaves = map[byte]int{'S': 1, 'B': 1, 'V': 4, 'T': 2, 'N': 5, 'E': 7}

type programWriter struct {
	*rand.Rand
	text strings.Builder
}

func (w *programWriter) program() string {
	w.expand("B; B", 5)
	return fmt.Sprintf(`local notes, later, t, u, a, b, c, d = {}, {}, {}, {5, 6}, 1, "b", false
local function str(v) return tostring(v == 0 and 0 or v):sub(1, 20) end
local function num(v) return type(v) == "number" and v or 4 end
local function note(...) for i = 1, select("#", ...) do notes[#notes + 1] = str((select(i, ...))) end end
local function two(x, y) return x, y end
local function none() end
local function finish(...) note(...) end
function t:first(x) return x end
note(pcall(function(...) local c, d = c, d;
%s
note(c, d) end, 8, nil))
for _, f in ipairs(later) do note(f(9)) end
note(a, b, t.x, u.x, t[1], t[2], u[1], u[7])
return table.concat(notes, " ")`, &w.text)
}

func (w *programWriter) expand(form string, depth int) {
	for i := range len(form) {
		choices := forms[form[i]]
		if choices == nil {
			w.text.WriteByte(form[i])
			continue
		}
		if depth <= 0 {
			choices = choices[:leaves[form[i]]]
		}
		w.expand(choices[w.IntN(len(choices))], depth-1)
	}
}
