package script

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// same is a Lua function that compares two values deeply. Below the given depth
// it takes them for equal.
const same = `
local function same(a, b, depth)
	if type(a) ~= "table" or type(b) ~= "table" then return depth == 0 or a == b or (a ~= a and b ~= b) end
	for key, value in pairs(a) do
		if type(key) == "table" then return true end
		if not same(value, b[key], depth - 1) then return false end
	end
	for key in pairs(b) do if a[key] == nil then return false end end
	return true
end
`

// fuzzed returns a function that runs source, which must answer without an error.
func fuzzed(f *testing.F, source string) func(t *testing.T, args ...string) string {
	s, err := Compile(source)
	if err != nil {
		f.Fatal(err)
	}
	r := NewRunner(Options{TimeLimit: patient})
	return func(t *testing.T, args ...string) string {
		out := &resp.Writer{Version: resp.V2}
		if err := r.Run(s, nil, byteArgs(args...), nil, out); err != nil || out.Buf[0] == '-' {
			t.Fatalf("gave %q, %v", out.Buf, err)
		}
		return string(out.Buf)
	}
}

// FuzzJSON checks that cjson reads what is valid, writes only what is valid, and
// reads back what it wrote.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-2.5e3,true,null],"b":{}}`, `"\u00e9\ud83d\ude00\n"`, `[0x1p2,+1,nan]`, `{"a"`, "[\"\xff\"]"} {
		f.Add(seed)
	}
	run := fuzzed(f, same+`
		local ok, value = pcall(cjson.decode, ARGV[1])
		if not ok then return {ok = "refused " .. value} end
		local ok, text = pcall(cjson.encode, value)
		if not ok then assert(text:find("NaN or Inf"), text) return {ok = "infinite"} end
		local back = cjson.decode(text)
		local ok, again = pcall(cjson.encode, back)
		assert(not ok or same(back, cjson.decode(again), -1), "changed by a round trip")
		return text`)
	f.Fuzz(func(t *testing.T, text string) {
		reply, _ := resp.ParseValue([]byte(run(t, text)))
		answer := string(reply.Text)
		// cjson refuses half a surrogate pair and deep nesting, which Go accepts.
		strict := strings.Contains(answer, "unicode escape") || strings.Contains(answer, "too many nested")
		if reply.Kind == resp.Bulk && !json.Valid(reply.Text) {
			t.Errorf("wrote %q", answer)
		} else if reply.Kind == resp.Simple && answer != "infinite" && !strict && json.Valid([]byte(text)) {
			t.Errorf("valid JSON was %s", answer)
		}
	})
}

// FuzzMessagePack checks that whatever cmsgpack reads survives a round trip.
func FuzzMessagePack(f *testing.F) {
	for _, seed := range []string{"\x93\x01\xc0\xa1x", "\x82\xa1k\xcb\x40\x09\x21\xfb\x54\x44\x2d\x18\x05\xc3", "\xdd\xff\xff\xff\xff", "\xd3\x80\x00\x00\x00\x00\x00\x00\x00"} {
		f.Add(seed)
	}
	run := fuzzed(f, same+`
		pcall(cmsgpack.unpack, ARGV[1])
		local ok, _, value = pcall(cmsgpack.unpack_one, ARGV[1])
		assert(not ok or same(value, cmsgpack.unpack(cmsgpack.pack(value)), 16), "changed by a round trip")`)
	f.Fuzz(func(t *testing.T, data string) { run(t, data) })
}

// FuzzStruct checks that the fields which a format reads survive a round trip.
func FuzzStruct(f *testing.F) {
	f.Add(">HlB", "\x01\x02\x00\x00\x00\x00\x00\x00\x00\x03\x04")
	f.Add("!4bxi3sc2d", "a.b.cdeftext\x00gh..12345678")
	f.Add("Bc0I32", "\x02ab")
	run := fuzzed(f, same+`
		local format, data = ARGV[1], ARGV[2]
		local sized, size = pcall(struct.size, format)
		pcall(struct.pack, format, data, 1, -1, 2^70, data)
		local read = {pcall(struct.unpack, format, data)}
		if not read[1] or format:find("c0") then return end
		assert(not sized or size == read[#read] - 1, "read another size")
		local again = {true, struct.unpack(format, struct.pack(format, unpack(read, 2)))}
		for i, field in ipairs(read) do
			assert(field == 2^64 or same(field, again[i], -1), "changed by a round trip")
		end`)
	f.Fuzz(func(t *testing.T, format, data string) { run(t, format, data) })
}

// FuzzSource checks that any source is refused, answered or dropped at a limit.
func FuzzSource(f *testing.F) {
	for _, seed := range []string{
		`local a, b = 1, "2" a, b = b, a return {a .. b, -a, #b, a % 2}`,
		`local t = {1, [5] = 2, x = {...}} for k, v in pairs(t) do t[k] = nil end return t`,
		`for i = 1, 3 do local f = function() return i end if f() > 1 then break end end`,
		`return ("%5s|%d"):format("a", 3):gsub("(%w)%f[%W]", "%1%0"), pcall(error, {err = "x"})`,
		`return coroutine.wrap(function(n) repeat n = coroutine.yield(n) until not n end)(redis.sha1hex(""))`,
	} {
		f.Add(seed)
	}
	r := NewRunner(Options{TimeLimit: 20 * time.Millisecond, MemoryLimitBytes: testMemoryBytes})
	host := hostFunc(func() ([]byte, error) { return []byte("*1\r\n:1\r\n"), nil })
	f.Fuzz(func(t *testing.T, source string) {
		s, err := Compile(source)
		if err != nil {
			return
		}
		out := &resp.Writer{Version: resp.V3}
		if err = r.Run(s, nil, nil, host, out); errors.Is(err, ErrTimeLimit) || errors.Is(err, ErrMemoryLimit) {
			return
		}
		if reply, parseErr := resp.ParseValue(out.Buf); err != nil || parseErr != nil || len(reply.Raw) != len(out.Buf) {
			t.Errorf("gave %q, %v", out.Buf, err)
		}
	})
}
