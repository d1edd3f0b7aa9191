package script

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// patient is a time limit that no test reaches.
const patient = time.Minute

// eval runs a source and returns its encoded reply, or why it was dropped.
func eval(t testing.TB, r *Runner, host Host, source string) (string, error) {
	t.Helper()
	s, err := Compile(source)
	if err != nil {
		t.Fatalf("compile: %v", err)
	}
	out := &resp.Writer{Version: resp.V2}
	err = r.Run(s, nil, nil, host, out)
	return string(out.Buf), err
}

func wantReply(t testing.TB, r *Runner, source, want string) {
	t.Helper()
	if reply, err := eval(t, r, newTinyHost(), source); err != nil || !strings.Contains(reply, want) {
		t.Errorf("%.200s\ngave %.200q, %v; want %q", source, reply, err, want)
	}
}

// wantDropped also checks that the Runner serves on.
func wantDropped(t *testing.T, r *Runner, host Host, source string, want error) {
	t.Helper()
	if reply, err := eval(t, r, host, source); !errors.Is(err, want) || reply != "" {
		t.Errorf("gave %.200q, %v; want no reply and %v", reply, err, want)
	}
	if reply, err := eval(t, r, host, "return select(2, pcall(math.max, 1, 7))"); reply != ":7\r\n" && !errors.Is(err, ErrTimeLimit) {
		t.Errorf("the next script gave %q, %v", reply, err)
	}
}

// hostFunc is a Host that answers every command in one way.
type hostFunc func() ([]byte, error)

func (h hostFunc) Call([][]byte, resp.Version) ([]byte, error) { return h() }
func (hostFunc) CheckACL([][]byte) (known, allowed bool)       { return true, true }

func TestEndlessScriptsAreDropped(t *testing.T) {
	r := NewRunner(Options{TimeLimit: 20 * time.Millisecond})
	for name, source := range map[string]string{
		"loop":              `while true do end`,
		"tail calls":        `local function f() return f() end f()`,
		"under pcall":       `while true do pcall(function() while true do end end) end`,
		"in a handler":      `xpcall(error, function() while true do end end)`,
		"in a coroutine":    `while true do coroutine.resume(coroutine.create(function() while true do end end)) end`,
		"in a metamethod":   `return setmetatable({}, {__index = function() while true do end end}).x`,
		"in loaded code":    `loadstring("while true do end")()`,
		"in a comparison":   `table.sort({1, 2}, function() while true do end end)`,
		"lazy pattern":      `return ("a"):rep(3000):find(".-.-.-.-b")`,
		"greedy pattern":    `return ("a"):rep(3000):gsub("a*a*a*a*b", "")`,
		"optional pattern":  `return ("a"):rep(60):match(("a?"):rep(60) .. ("a"):rep(60) .. "b")`,
		"balanced pattern":  `for _ in ("("):rep(1e6):gmatch("%b()") do end`,
		"insert far below":  `table.insert({}, -2^52, 1)`,
		"calls without end": `while true do redis.call("get", "k") end`,
	} {
		t.Run(name, func(t *testing.T) { wantDropped(t, r, newTinyHost(), source, ErrTimeLimit) })
	}
}

const testMemoryBytes = 4 << 20

func TestGreedyScriptsAreDropped(t *testing.T) {
	const big = `local big = ("x"):rep(1e5) local t = {} `
	const tree = big + `t = {big} for i = 1, 15 do t = {t, t, t} end `
	r := NewRunner(Options{TimeLimit: patient, MemoryLimitBytes: testMemoryBytes})
	for name, source := range map[string]string{
		"rep":           `return #("x"):rep(2^40)`,
		"rep overflow":  `return #("xxxx"):rep(2^62)`,
		"doubling":      `local s = "x" while true do s = s .. s end`,
		"under pcall":   `while true do pcall(string.rep, "x", 2^30) end`,
		"array":         `local t = {} for i = 1, 1e9 do t[i] = i end`,
		"sparse keys":   `local t = {} for i = 1, 1e9 do t[i * 7] = i end`,
		"rawset":        `local t = {} for i = 1, 1e9 do rawset(t, -i, i) end`,
		"insert":        `local t = {} while true do table.insert(t, 1) end`,
		"chain":         `local t while true do t = {t} end`,
		"closures":      `local f while true do local g = f f = function() return g end end`,
		"coroutines":    `local t = {} for i = 1, 1e9 do t[i] = coroutine.wrap(function() coroutine.yield() end) t[i]() end`,
		"coroutine's":   `coroutine.wrap(function() local t while true do t = {t} end end)()`,
		"loaded code":   `local t = {} for i = 1, 1e9 do t[i] = loadstring("return '" .. ("x"):rep(1e4) .. "'") end`,
		"copies":        big + `for i = 1, 1e9 do t[i] = big:upper() end`,
		"iterators":     big + `for i = 1, 1e9 do t[i] = (big .. i):gmatch(".") end`,
		"replies":       big + `for i = 1, 1e9 do t[i] = redis.call("echo", big) end`,
		"table.concat":  big + `for i = 1, 1e4 do t[i] = big end return #table.concat(t)`,
		"format":        big + `for i = 1, 7000 do t[i] = big end return #("%s"):rep(7000):format(unpack(t))`,
		"arguments":     big + `for i = 1, 7000 do t[i] = big end redis.call("echo", unpack(t))`,
		"struct.pack":   big + `for i = 1, 7000 do t[i] = big end return #struct.pack(("s"):rep(7000), unpack(t))`,
		"gsub":          big + `return #big:gsub(".", big)`,
		"cjson.encode":  tree + `return #cjson.encode(t)`,
		"cmsgpack.pack": tree + `return #cmsgpack.pack(t)`,
		"reply":         tree + `return t`,
		"cyclic reply":  `local t = {} t[1], t[2] = t, t return t`,
		"cjson.decode":  `cjson.decode("[" .. ("{},"):rep(3e5) .. "1]")`,
		"unpack":        `cmsgpack.unpack("\221\0\15\0\0" .. ("\128"):rep(15 * 65536))`,
	} {
		t.Run(name, func(t *testing.T) {
			allocated := heap().TotalAlloc
			wantDropped(t, r, newTinyHost(), source, ErrMemoryLimit)
			// The slack is for a busy machine, whose timer ticks late.
			if allocated = heap().TotalAlloc - allocated; allocated > 256<<20 {
				t.Errorf("allocated %d MiB first", allocated>>20)
			}
		})
	}
}

func heap() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

func TestInnocentScriptsAreNotDropped(t *testing.T) {
	r := NewRunner(Options{TimeLimit: patient, MemoryLimitBytes: testMemoryBytes})
	for name, source := range map[string]string{
		"garbage tables":   `for i = 1, 1e5 do local t = {i, name = "n" .. i} end`,
		"garbage strings":  `local s = "" for i = 1, 1000 do s = s .. ("x"):rep(100) end`,
		"garbage replies":  `local big = ("x"):rep(1e5) for i = 1, 200 do redis.call("echo", big) end`,
		"garbage JSON":     `for i = 1, 200 do cjson.decode(cjson.encode({text = ("x"):rep(1e5)})) end`,
		"garbage errors":   `for i = 1, 200 do pcall(error, ("x"):rep(1e5)) end`,
		"ended coroutines": `for i = 1, 500 do coroutine.wrap(function() end)() end`,
		"one far index":    `local t = {[60000000] = 1} t[2000000] = 1 rawset(t, 50000000, 1) table.insert(t, 40000000, 1)`,
		"a shared string":  `local big, t = ("x"):rep(1e6), {} for i = 1, 1000 do t[i] = big end collectgarbage("count") for i = 1, 9 do big:upper() end`,
		"short slices":     `local t = {} for i = 1, 50 do t[i] = ("x"):rep(1e6):sub(1, 40) end`,
		"gsub on 50 KB":    `assert(#("ab"):rep(25000):gsub("a", "cc") == 75000)`,
		"gsub's captures":  `assert(("x"):rep(1e4):gsub("()", function() return #("y"):rep(1e3) end))`,
	} {
		t.Run(name, func(t *testing.T) { wantReply(t, r, source+` return "done"`, "$4\r\ndone") })
	}
}

func TestAScriptsMemoryIsReleased(t *testing.T) {
	const hoard = `local hoard = ("x"):rep(32 * 2^20) local function hold(n) if n > 0 then hold(n - 1) end return #hoard end `
	for name, source := range map[string]string{
		"returned":    hoard + `return hold(20)`,
		"failed":      hoard + `hold(20) error("no")`,
		"protected":   hoard + `pcall(hold, 20)`,
		"suspended":   hoard + `coroutine.wrap(function() coroutine.yield(hold(20)) end)()`,
		"in ARGV":     hoard + `ARGV[1] = hoard`,
		"an argument": hoard + `redis.pcall("nothing", hoard)`,
	} {
		t.Run(name, func(t *testing.T) {
			r := NewRunner(Options{TimeLimit: patient})
			if _, err := eval(t, r, newTinyHost(), source); err != nil {
				t.Fatal(err)
			}
			// The second collection empties the interpreter's sync.Pool.
			runtime.GC()
			runtime.GC()
			if live := heap().HeapAlloc; live > 16<<20 {
				t.Errorf("%d MiB are still live", live>>20)
			}
			runtime.KeepAlive(r)
		})
	}
}

func TestCommandsCountOnlyTowardsTheWallTime(t *testing.T) {
	slow := hostFunc(func() ([]byte, error) {
		time.Sleep(100 * time.Millisecond)
		return []byte(":1\r\n"), nil
	})
	r := NewRunner(Options{TimeLimit: 250 * time.Millisecond, WallTimeLimit: patient})
	if reply, err := eval(t, r, slow, `for i = 1, 3 do redis.call("slow") end return 1`); reply != ":1\r\n" {
		t.Errorf("slow commands gave %q, %v", reply, err)
	}
	r = NewRunner(Options{TimeLimit: patient, WallTimeLimit: 50 * time.Millisecond})
	wantDropped(t, r, slow, `while true do redis.call("slow") end`, ErrTimeLimit)
}

func TestKillEndsOnlyTheRunningScript(t *testing.T) {
	r := NewRunner(Options{TimeLimit: patient})
	r.Kill()
	wantReply(t, r, `return 1`, ":1")
	killer := hostFunc(func() ([]byte, error) {
		go r.Kill()
		return []byte(":1\r\n"), nil
	})
	wantDropped(t, r, killer, `redis.call("start") while true do pcall(function() while true do end end) end`, ErrKilled)
}

func TestTheHostsErrorCannotBeCaught(t *testing.T) {
	conflict := errors.New("conflict")
	host := hostFunc(func() ([]byte, error) { return nil, conflict })
	r := NewRunner(Options{TimeLimit: patient})
	for _, source := range []string{
		`redis.pcall("get") return 1`,
		`pcall(redis.call, "get") return 1`,
		`coroutine.resume(coroutine.create(function() redis.call("get") end)) return 1`,
	} {
		wantDropped(t, r, host, source, conflict)
	}
}

func TestALibrarysBodyHasLimits(t *testing.T) {
	for body, want := range map[string]string{
		`while true do end`:              "FUNCTION LOAD timeout",
		`local s = ("x"):rep(2^40)`:      "FUNCTION LOAD passed the memory limit",
		`local function f() f() end f()`: "stack overflow",
	} {
		limit := patient
		if strings.HasSuffix(want, "timeout") {
			limit = 20 * time.Millisecond
		}
		if _, err := loadLibrary("#!lua name=l\n"+body, limit); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", body, err, want)
		}
	}
}

func TestDeepNestingIsAnOrdinaryError(t *testing.T) {
	const nested = `local t = {} for i = 1, 1e5 do t = {t} end `
	r := NewRunner(Options{TimeLimit: patient})
	for name, c := range map[string]struct{ source, want string }{
		"calls":            {`local function f() return 1 + f() end f()`, "stack overflow"},
		"arguments":        {`local function g(...) return 1 + g(unpack({}, 1, 7000)) end g()`, "stack overflow"},
		"pcall":            {`local function f() error(select(2, pcall(f)), 0) end f()`, "C stack overflow"},
		"__index":          {`local t = setmetatable({}, {__index = function(t, k) return t.x + 1 end}) return t.x`, "stack overflow"},
		"__index tables":   {`local t = {} setmetatable(t, {__index = t}) return t.x`, "loop in gettable"},
		"__newindex":       {`local t = setmetatable({}, {__newindex = function(t, k) t[k] = 1 end}) t.x = 1`, "stack overflow"},
		"__tostring":       {`tostring(setmetatable({}, {__tostring = tostring}))`, "stack overflow"},
		"__concat":         {`return setmetatable({}, {__concat = function(a, b) return a .. b end}) .. "x"`, "stack overflow"},
		"gsub":             {`local function f() ("x"):gsub(".", f) end f()`, "stack overflow"},
		"coroutines":       {`local function f() coroutine.wrap(f)() end f()`, "stack overflow"},
		"pattern":          {`("a"):rep(1e5):find(("a?"):rep(1e5))`, "pattern too complex"},
		"unpack":           {`unpack({}, 1, 1e8)`, "too many results to unpack"},
		"cjson.encode":     {nested + `cjson.encode_max_depth(1e9) cjson.encode(t)`, "excessive nesting"},
		"cjson.decode":     {`cjson.decode_max_depth(1e9) cjson.decode(("["):rep(1e6))`, "too many nested data structures"},
		"cmsgpack.unpack":  {`cmsgpack.unpack(("\145"):rep(1e6))`, "nested too deeply"},
		"reply":            {nested + `return t`, "-ERR reached lua stack limit"},
		"loaded brackets":  {`error(select(2, loadstring("return " .. ("{"):rep(5e4) .. ("}"):rep(5e4))))`, "too many syntax levels"},
		"loaded operators": {`error(select(2, loadstring("return " .. ("not "):rep(5e4) .. "x")))`, "too many syntax levels"},
		"loaded blocks":    {`error(select(2, loadstring(("do "):rep(5e4) .. ("end "):rep(5e4))))`, "too many syntax levels"},
		"loaded tokens":    {`error(select(2, loadstring(("("):rep(1e6))))`, "tokens"},
	} {
		t.Run(name, func(t *testing.T) { wantReply(t, r, c.source, c.want) })
	}
}

func TestOrdinaryNestingFits(t *testing.T) {
	r := NewRunner(Options{TimeLimit: patient})
	wantReply(t, r, `local function f(n) return n == 0 and 0 or 1 + f(n - 1) end return f(15000)`, ":15000\r\n")
	wantReply(t, r, `local function f(n) return n == 0 and 0 or 1 + select(2, pcall(f, n - 1)) end return f(150)`, ":150\r\n")
	wantReply(t, r, `return select("#", unpack({}, 1, 7900))`, ":7900\r\n")
	wantReply(t, r, `return `+strings.Repeat("1 + ", 900)+`1`, ":901\r\n")
}
