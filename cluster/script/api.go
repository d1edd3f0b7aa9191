package script

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/lualib"
	"github.com/flotilla-cache/flotilla/cluster/script/vm"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// The version of Redis that scripts are told they run on.
const (
	redisVersion       = "7.4.0"
	redisVersionNumber = 7<<16 | 4<<8
)

// The flags of redis.set_repl.
const (
	replicateToAOF      = 1
	replicateToReplicas = 2
	replicateToAll      = replicateToAOF | replicateToReplicas
)

// installGlobals builds the three read-only sets of globals. Each has the API
// under Redis's name and under Valkey's, and its errors use the name it has.
func (r *Runner) installGlobals() {
	r.scriptGlobals, r.functionGlobals, r.loadGlobals = r.library.NewGlobals(), r.library.NewGlobals(), vm.NewTable(0, 2)
	for _, name := range []string{"redis", "server"} {
		scriptAPI := r.runtimeAPI(name)
		scriptAPI.RawSetString("replicate_commands", constant(lua.LTrue))
		scriptAPI.RawSetString("breakpoint", constant(lua.LFalse))
		scriptAPI.RawSetString("debug", constant())
		r.scriptGlobals.RawSetString(name, scriptAPI)
		r.functionGlobals.RawSetString(name, r.runtimeAPI(name))
		r.loadGlobals.RawSetString(name, strict(r.api(name, map[string]vm.Func{
			"register_function": func(c vm.Call) int { return r.register(c, name+".register_function") },
		})))
	}
	r.libraryEnv = strict(vm.NewTable(0, 0))
	for _, globals := range []*lua.LTable{strict(r.scriptGlobals), strict(r.functionGlobals), strict(r.loadGlobals), r.libraryEnv} {
		r.machine.Freeze(globals)
	}
}

func constant(results ...lua.LValue) *lua.LFunction {
	return vm.Function(func(c vm.Call) int { return c.Return(results...) })
}

// strict makes it an error to read a field that a table lacks.
func strict(table *lua.LTable) *lua.LTable {
	table.Metatable = lualib.Module(map[string]vm.Func{"__index": func(c vm.Call) int {
		name, ok := vm.ToString(c.Arg(2))
		if !ok {
			c.Errorf("Second argument to luaProtectedTableError must be a string or number")
		}
		c.Errorf("Script attempted to access nonexistent global variable '%s'", name)
		return 0
	}})
	return table
}

// api returns a table of functions, with what every form of the API has.
func (r *Runner) api(name string, functions map[string]vm.Func) *lua.LTable {
	functions["log"] = func(c vm.Call) int { return r.log(c, name) }
	api := lualib.Module(functions)
	setNumbers(api, map[string]lua.LNumber{
		"LOG_DEBUG": 0, "LOG_VERBOSE": 1, "LOG_NOTICE": 2, "LOG_WARNING": 3, "REDIS_VERSION_NUM": redisVersionNumber,
	})
	api.RawSetString("REDIS_VERSION", lua.LString(redisVersion))
	return api
}

func (r *Runner) runtimeAPI(name string) *lua.LTable {
	api := r.api(name, map[string]vm.Func{
		"call":          func(c vm.Call) int { return r.call(c, true) },
		"pcall":         func(c vm.Call) int { return r.call(c, false) },
		"acl_check_cmd": func(c vm.Call) int { return r.checkACL(c, name) },
		"setresp":       func(c vm.Call) int { return r.setVersion(c, name) },
		"set_repl":      func(c vm.Call) int { return setReplication(c, name) },
		"error_reply":   errorReply,
		"status_reply":  statusReply,
		"sha1hex":       sha1Hex,
	})
	setNumbers(api, map[string]lua.LNumber{
		"REPL_NONE": 0, "REPL_AOF": replicateToAOF, "REPL_ALL": replicateToAll,
		"REPL_SLAVE": replicateToReplicas, "REPL_REPLICA": replicateToReplicas,
	})
	return api
}

func setNumbers(table *lua.LTable, numbers map[string]lua.LNumber) {
	for _, name := range slices.Sorted(maps.Keys(numbers)) {
		table.RawSetString(name, numbers[name])
	}
}

// errorTable is Lua's form of an error reply. Text with no code gets ERR.
func errorTable(text string) *lua.LTable {
	code, message, found := strings.Cut(text, " ")
	if !found {
		code, message = "ERR", text
	}
	return tagged("err", lua.LString(code+" "+strings.Trim(message, "\r\n")))
}

// refuse fails as the API does: with an error table, and no position.
func refuse(c vm.Call, message string) { c.Raise(errorTable("ERR " + message)) }

func (r *Runner) call(c vm.Call, raise bool) int {
	var result lua.LValue
	problem := r.collectArgs(c)
	failed := problem != ""
	if failed {
		result = errorTable("ERR " + problem)
	} else {
		reply := r.callHost(c)
		result, failed = decode(c, reply), reply.Kind == resp.Error
	}
	if failed && raise {
		c.Raise(result)
	}
	return c.Return(result)
}

func (r *Runner) callHost(c vm.Call) resp.Value {
	started := c.Now()
	r.job.inHost = true
	encoded, err := r.job.host.Call(r.args, r.job.version)
	r.job.inHost = false
	c.Discount(c.Now() - started)
	if err != nil {
		c.Abort(err)
	}
	c.Reserve(len(encoded))
	reply, err := resp.ParseValue(encoded)
	if err != nil {
		c.Abort(errorf("Script got an unreadable reply to a command: %v", err))
	}
	return reply
}

// collectArgs puts the call's arguments in r.args, or says what is wrong.
func (r *Runner) collectArgs(c vm.Call) (problem string) {
	const maxNumberBytes = 32
	count, size := c.Count(), 0
	if count == 0 {
		return "Please specify at least one argument for this redis lib call"
	}
	for i := range count {
		switch arg := c.Arg(i + 1).(type) {
		case lua.LString:
			size += len(arg)
		case lua.LNumber:
			size += maxNumberBytes
		default:
			return "Lua redis lib command arguments must be strings or integers"
		}
	}
	c.Reserve(size)
	r.args, r.argBytes = r.args[:0], slices.Grow(r.argBytes[:0], size)
	for i := range count {
		start := len(r.argBytes)
		switch arg := c.Arg(i + 1).(type) {
		case lua.LString:
			r.argBytes = append(r.argBytes, arg...)
		case lua.LNumber:
			// Adding zero turns -0 into 0.
			r.argBytes = resp.AppendDouble(r.argBytes, float64(arg)+0)
		}
		r.args = append(r.args, slices.Clip(r.argBytes[start:]))
	}
	return ""
}

func (r *Runner) checkACL(c vm.Call, api string) int {
	if problem := r.collectArgs(c); problem != "" {
		refuse(c, problem)
	}
	r.job.inHost = true
	known, allowed := r.job.host.CheckACL(r.args)
	r.job.inHost = false
	if !known {
		refuse(c, "Invalid command passed to "+api+".acl_check_cmd()")
	}
	return c.Return(lua.LBool(allowed))
}

func (r *Runner) setVersion(c vm.Call, api string) int {
	if c.Count() != 1 {
		refuse(c, api+".setresp() requires one argument.")
	}
	n, _ := vm.ToNumber(c.Arg(1))
	version := vm.Truncate(n)
	if version != 2 && version != 3 {
		refuse(c, "RESP version must be 2 or 3.")
	}
	r.job.version = resp.Version(version)
	return 0
}

// setReplication only checks its argument: every write is replicated.
func setReplication(c vm.Call, api string) int {
	if c.Count() != 1 {
		refuse(c, api+".set_repl() requires one argument.")
	}
	if flags, _ := vm.ToNumber(c.Arg(1)); vm.Truncate(flags)&^replicateToAll != 0 {
		refuse(c, "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}

const badReplyArgs = "ERR wrong number or type of arguments"

func errorReply(c vm.Call) int {
	text, ok := c.Arg(1).(lua.LString)
	if !ok || c.Count() != 1 {
		text = badReplyArgs
	}
	c.Reserve(len(text))
	return c.Return(errorTable(strings.TrimPrefix(string(text), "-")))
}

func statusReply(c vm.Call) int {
	if c.Arg(1).Type() != lua.LTString || c.Count() != 1 {
		return c.Return(errorTable(badReplyArgs))
	}
	return c.Return(tagged("ok", c.Arg(1)))
}

func sha1Hex(c vm.Call) int {
	if c.Count() != 1 {
		refuse(c, "wrong number of arguments")
	}
	text, _ := vm.ToString(c.Arg(1))
	return c.ReturnString(Digest(text))
}

func (r *Runner) log(c vm.Call, api string) int {
	levels := [...]slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}
	if c.Count() < 2 {
		refuse(c, api+".log() requires two arguments or more.")
	}
	n, ok := vm.ToNumber(c.Arg(1))
	if !ok {
		refuse(c, "First argument must be a number (log level).")
	}
	level := vm.Truncate(n)
	if level < 0 || level >= int64(len(levels)) {
		refuse(c, "Invalid log level.")
	}
	// A library's body runs again for each call, and has had its say.
	if r.job.loading && r.job.function != nil {
		return 0
	}
	const maxLogBytes = 1024
	var line []byte
	for i := 2; i <= c.Count() && len(line) < maxLogBytes; i++ {
		if text, ok := vm.ToString(c.Arg(i)); ok {
			line = append(append(line, ' '), text[:min(len(text), maxLogBytes-len(line))]...)
		}
	}
	r.logger.Log(context.Background(), levels[level], "script log", "text", strings.TrimPrefix(string(line), " "))
	return 0
}
