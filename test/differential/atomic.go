package differential

import (
	"slices"
	"strconv"
	"strings"
)

// runCommands takes a protocol version, and then for each command "call" or
// "pcall", the number of its words, and those words. It returns a map as sorted
// pairs, since Lua leaves a table's order open.
const runCommands = `redis.setresp(tonumber(ARGV[1]))
local function ordered(reply)
  if type(reply) ~= 'table' then return reply end
  if reply.map then
    local list = {}
    for name, value in pairs(reply.map) do list[#list + 1] = {name, value} end
    table.sort(list, function(a, b) return a[1] < b[1] end)
    reply = list
  end
  for i, item in ipairs(reply) do reply[i] = ordered(item) end
  return reply
end
local replies, at = {}, 2
while at <= #ARGV do
  local last = at + 1 + tonumber(ARGV[at + 1])
  local reply = redis[ARGV[at]](unpack(ARGV, at + 2, last))
  if reply == nil then reply = false end
  replies[#replies + 1] = ordered(reply)
  at = last + 1
end
return replies`

// followName learns the key that it writes from the data, and may then fail.
const followName = `redis.call('SET', KEYS[1], ARGV[1])
local length = redis.call('RPUSH', redis.call('GET', KEYS[1]), ARGV[2])
return {length, redis.call('INCR', ARGV[3])}`

func (g *Generator) atomicStep() []Command {
	switch g.random.IntN(8) {
	case 0, 1, 2:
		return g.transaction()
	case 3:
		return append(g.watch(), g.transaction()...)
	case 4:
		return []Command{plain("EVAL", followName, "1", g.draw("string"), g.draw("list"), g.draw("member"), g.draw("string"))}
	default:
		return []Command{g.script()}
	}
}

func (g *Generator) transaction() []Command {
	commands := []Command{plain("MULTI")}
	for range g.random.IntN(6) {
		if g.oneIn(10) {
			commands = append(commands, g.script())
		} else {
			commands = append(commands, g.step(true)...)
		}
	}
	if g.oneIn(15) {
		return append(commands, plain("DISCARD"))
	}
	return append(commands, plain("EXEC"))
}

// watch is followed by a certain write or by none, since Flotilla may abort
// needlessly after a write that changed nothing.
func (g *Generator) watch() []Command {
	key := g.draw("string")
	commands := []Command{plain("WATCH", g.draw("key"), key), plain("TYPE", key)}
	if g.oneIn(2) {
		commands = append(commands, plain("SET", key, g.draw("value")))
	}
	if g.oneIn(5) {
		commands = append(commands, plain("UNWATCH"))
	}
	return commands
}

// script declares all of its keys, some or none. A command that is a rule of its
// own may end the script midway.
func (g *Generator) script() Command {
	const mostWords = 2000 // Lua's unpack has a limit.
	var c Command
	var keys []string
	args := []string{strconv.Itoa(2 + g.random.IntN(2))}
	for range 1 + g.random.IntN(4) {
		step, how := g.step(true), "pcall"
		if slices.ContainsFunc(step, func(c Command) bool { return len(c.Args) > mostWords }) {
			continue
		}
		if len(step) == 1 && g.oneIn(2) {
			how = "call"
		}
		for _, part := range step {
			args = append(append(args, how, strconv.Itoa(len(part.Args))), part.Args...)
			keys = append(keys, g.keysOf(part)...)
			c.check.parts = append(c.check.parts, part.check)
		}
	}
	if g.oneIn(2) {
		keys = keys[:g.random.IntN(len(keys)+1)]
	}
	name := "EVAL"
	// Redis takes PFCOUNT for a write there.
	if g.oneIn(10) && !slices.ContainsFunc(args, func(arg string) bool { return strings.EqualFold(arg, "pfcount") }) {
		name = "EVAL_RO"
	}
	c.Args = slices.Concat([]string{name, runCommands, strconv.Itoa(len(keys))}, keys, args)
	return c
}

// Bytes returns the arguments as the engine takes them.
func (c Command) Bytes() [][]byte {
	args := make([][]byte, len(c.Args))
	for i, arg := range c.Args {
		args[i] = []byte(arg)
	}
	return args
}

func (c Command) is(name string) bool { return strings.EqualFold(c.Args[0], name) }

func (g *Generator) keysOf(c Command) (keys []string) {
	args := c.Bytes()
	if spec, err := g.table.Lookup(args); err == nil {
		for _, key := range spec.Keys(args, nil) {
			keys = append(keys, c.Args[key.Index])
		}
	}
	return keys
}
