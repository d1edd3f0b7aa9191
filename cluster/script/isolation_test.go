package script

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// listReachable names every value that the globals and a string lead to.
const listReachable = `
local names, seen = {}, {}
local function visit(path, value)
	names[#names + 1] = path
	if type(value) ~= "table" or seen[value] then return end
	seen[value] = true
	for key, inner in pairs(value) do visit(path .. "." .. key, inner) end
	if getmetatable(value) then visit(path .. ":meta", getmetatable(value)) end
end
visit("_G", _G)
visit("string:meta", getmetatable(""))
`

func reachable(t *testing.T, r *Runner) (names []string) {
	t.Helper()
	reply, err := eval(t, r, newTinyHost(), listReachable+"return names")
	value, _ := resp.ParseValue([]byte(reply))
	if err != nil || len(value.Items) == 0 {
		t.Fatalf("gave %q, %v", reply, err)
	}
	for _, item := range value.Items {
		names = append(names, string(item.Text))
	}
	return names
}

func TestScriptsReachNoFileOrProcess(t *testing.T) {
	r := NewRunner(Options{TimeLimit: patient})
	var globals, system []string
	for _, name := range reachable(t, r) {
		if global, ok := strings.CutPrefix(name, "_G."); ok && !strings.ContainsAny(global, ".:") {
			globals = append(globals, global)
		} else if strings.HasPrefix(global, "os.") {
			system = append(system, global)
		}
	}
	slices.Sort(globals)
	want := strings.Fields(`ARGV KEYS _G _VERSION assert bit cjson cmsgpack collectgarbage coroutine error gcinfo getmetatable
		ipairs load loadstring math next os pairs pcall rawequal rawget rawset redis select server setmetatable string struct
		table tonumber tostring type unpack xpcall`)
	if !slices.Equal(globals, want) || !slices.Equal(system, []string{"os.clock"}) {
		t.Errorf("scripts see %v and %v", globals, system)
	}
	for _, name := range []string{"io", "dofile", "loadfile", "require", "package", "debug", "print", "getfenv", "setfenv"} {
		wantReply(t, r, "return "+name, "nonexistent global variable '"+name+"'")
		wantReply(t, r, "return loadstring('return "+name+"')()", "nonexistent global variable '"+name+"'")
	}
	wantReply(t, r, `return select(2, loadstring(string.dump(function() end)))`, "unexpected symbol")
}

func TestEverySharedTableIsReadOnly(t *testing.T) {
	r := NewRunner(Options{TimeLimit: patient})
	before := reachable(t, r)
	for _, change := range []string{
		`t.added = 1`, `t[next(t)] = nil`, `t[1] = 1`, `local x x, t.added = 1, 2`, `function t.added() end`,
		`rawset(t, "added", 1)`, `table.insert(t, 1)`, `setmetatable(t, {})`, `setmetatable(t, nil)`,
		`setmetatable({}, {__newindex = t}).added = 1`,
	} {
		wantReply(t, r, listReachable+`
			local changed, refused = 0, 0
			for t in pairs(seen) do
				if t ~= KEYS and t ~= ARGV then
					local ok, problem = pcall(function() `+change+` end)
					if not ok and problem:find("readonly table") then refused = refused + 1 else changed = changed + 1 end
				end
			end
			return refused > 10 and changed`, ":0\r\n")
	}
	if after := reachable(t, r); !slices.Equal(before, after) {
		t.Errorf("the globals changed from\n%v to\n%v", before, after)
	}
}

func TestAScriptLeavesNothingForTheNext(t *testing.T) {
	r := NewRunner(Options{TimeLimit: patient})
	for _, c := range []struct{ first, next, want string }{
		{`leaked = 1`, `return leaked`, "nonexistent global"},
		{`loadstring("leaked = 1")()`, `return leaked`, "nonexistent global"},
		{`KEYS.x, ARGV[1] = 1, 1 setmetatable(KEYS, {})`, `return {KEYS.x or 0, #ARGV, getmetatable(KEYS) or 0}`, "*3\r\n:0\r\n:0\r\n:0\r\n"},
		{`redis.setresp(3)`, `return redis.call("get", "missing") == false`, ":1"},
		{`cjson.encode_number_precision(2)`, `return cjson.encode(1.2345)`, "1.2345"},
		{`cjson.decode_max_depth(1) error("after the change")`, `return cjson.decode("[[5]]")`, ":5"},
		{`local ok = redis.call("set", "k", "v") ok.ok = "changed"`, `return redis.call("set", "k", "v")`, "+OK"},
		{`math.randomseed(1)`, `local a, b = math.random(), math.random() math.randomseed(1) return a ~= math.random() or b ~= math.random()`, ":1"},
		{`coroutine.wrap(function() error("inside") end)()`, `return coroutine.running() == nil`, ":1"},
	} {
		if _, err := eval(t, r, newTinyHost(), c.first); err != nil {
			t.Fatalf("%s: %v", c.first, err)
		}
		wantReply(t, r, c.next, c.want)
	}
}

func TestAFunctionLeavesNothingForTheNext(t *testing.T) {
	s := newServer(t, resp.V2)
	s.Do("FUNCTION", "LOAD", "#!lua name=l\nlocal calls = 0 redis.register_function('count', function() calls = calls + 1 return calls end)")
	for range 2 {
		if reply := s.Do("FCALL", "count", "0"); reply.Int != 1 {
			t.Errorf("got %q, want 1", reply.Raw)
		}
	}
}

func TestSuspendedCoroutinesLeaveNoGoroutines(t *testing.T) {
	r := NewRunner(Options{TimeLimit: patient})
	before := runtime.NumGoroutine()
	wantReply(t, r, `for i = 1, 100 do coroutine.wrap(function() coroutine.yield() end)() end return 1`, ":1")
	// The Machine's timer has a goroutine for a moment.
	if after := runtime.NumGoroutine(); after > before+10 {
		t.Errorf("%d goroutines became %d", before, after)
	}
}

func TestRunnersShareAScript(t *testing.T) {
	s, err := Compile(`local t = {} for i = 1, 3 do t[i] = ARGV[1] .. i end return cjson.encode(t)`)
	if err != nil {
		t.Fatal(err)
	}
	var runners sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		runners.Go(func() {
			r, want := NewRunner(Options{TimeLimit: patient}), fmt.Sprintf(`["%s1","%[1]s2","%[1]s3"]`, name)
			for range 200 {
				out := &resp.Writer{Version: resp.V2}
				if err := r.Run(s, nil, byteArgs(name), nil, out); err != nil || !strings.Contains(string(out.Buf), want) {
					t.Errorf("got %q, %v; want %s", out.Buf, err, want)
					return
				}
			}
		})
	}
	runners.Wait()
}
