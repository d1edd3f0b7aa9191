package script

import (
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

const saleSource = `
if tonumber(redis.call("get", KEYS[1])) <= 0 then return 0 end
redis.call("decr", KEYS[1])
redis.call("rpush", KEYS[2], ARGV[1])
return 1`

// queueSource has the shape of a job queue's "finish one job and fetch the next".
const queueSource = `
local call = redis.call
local options = cmsgpack.unpack(ARGV[3])
local prefix, finished, now = ARGV[1], ARGV[2], tonumber(ARGV[4])
local function announce(event, id, ...)
	call("xadd", KEYS[4], "MAXLEN", "~", options.events, "*", "event", event, "job", id, ...)
end
local function release(id)
	if call("get", prefix .. id .. ":lock") ~= options.token then return false end
	call("del", prefix .. id .. ":lock")
	call("srem", KEYS[5], id)
	return call("lrem", KEYS[2], -1, id) > 0
end
local function fieldsOf(id)
	local flat, fields = call("hgetall", prefix .. id), {}
	for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
	return fields
end
if call("exists", prefix .. finished) == 0 or not release(finished) then return redis.error_reply("lost") end
call("hincrby", prefix .. finished, "attempts", 1)
call("zadd", KEYS[3], now, finished)
call("hset", prefix .. finished, "result", cjson.encode({ok = true, at = now}), "finished", now)
announce("completed", finished, "from", "active")
for _, id in ipairs(call("zrangebyscore", KEYS[6], 0, now * 4096, "LIMIT", 0, 1000)) do call("lpush", KEYS[1], id) end
if call("hexists", KEYS[7], "paused") == 0 then return 0 end
local id = call("rpoplpush", KEYS[1], KEYS[2])
call("set", prefix .. id .. ":lock", options.token, "PX", options.lock)
call("hset", prefix .. id, "started", now)
announce("active", id, "from", "waiting")
local job = fieldsOf(id)
return {id, job.name, cjson.decode(job.options).attempts, job.data}`

// bulkSource builds, packs and unpacks large tables.
const bulkSource = `
local list, index = {}, {}
for i = 1, 100000 do list[i], index[tostring(i)] = i, i end
return #cmsgpack.unpack(cmsgpack.pack({list, index}))`

// cannedHost costs next to nothing. It answers 1 to the commands that it does not list.
type cannedHost map[string][]byte

func (cannedHost) CheckACL([][]byte) (known, allowed bool) { return true, true }

func (h cannedHost) Call(args [][]byte, _ resp.Version) ([]byte, error) {
	if reply, ok := h[string(args[0])]; ok {
		return reply, nil
	}
	return h[""], nil
}

func BenchmarkRun(b *testing.B) {
	job := &resp.Writer{Version: resp.V2}
	job.Array(10)
	bulks(job, "name", "email", "data", strings.Repeat("d", 200), "options", `{"attempts":3,"delay":0}`, "created", "1700000000000", "priority", "0")
	host := cannedHost{
		"": []byte(":1\r\n"), "get": []byte("$5\r\n12345\r\n"), "set": []byte("+OK\r\n"), "xadd": []byte("$15\r\n1700000000000-0\r\n"),
		"rpoplpush": []byte("$4\r\n1002\r\n"), "zrangebyscore": []byte("*0\r\n"), "hgetall": job.Buf,
	}
	const options = "\x83\xa5token\xa512345\xa4lock\xcd\x75\x30\xa6events\xcd\x27\x10"
	for _, c := range []struct{ name, source, keys, args, want string }{
		{"empty", "return 1", "", "", ":1"},
		{"bulk", bulkSource, "", "", ":2"},
		{"sale", saleSource, "stock buyers", "buyer:17", ":1"},
		{"queue", queueSource, "q:wait q:active q:done q:events q:stalled q:delayed q:meta", "q: 1001 " + options + " 1700000000000", "*4"},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, err := Compile(c.source)
			if err != nil {
				b.Fatal(err)
			}
			r, out := NewRunner(Options{}), &resp.Writer{Version: resp.V2}
			keys, args := byteArgs(strings.Fields(c.keys)...), byteArgs(strings.Fields(c.args)...)
			b.ReportAllocs()
			for b.Loop() {
				out.Buf = out.Buf[:0]
				if err := r.Run(s, keys, args, host, out); err != nil || string(out.Buf[:2]) != c.want {
					b.Fatalf("gave %q, %v", out.Buf, err)
				}
			}
		})
	}
}
