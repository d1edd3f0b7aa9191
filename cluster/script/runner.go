package script

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/lualib"
	"github.com/flotilla-cache/flotilla/cluster/script/vm"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// Host runs the commands of a script. The args of its methods are valid only
// during the call.
type Host interface {
	// Call checks and runs one command, and returns its encoded reply, which
	// need stay valid only until the next call. A refusal is an error reply. A
	// non-nil err ends the script at once, and Run returns it as it is.
	Call(args [][]byte, version resp.Version) (reply []byte, err error)
	// CheckACL reports, for redis.acl_check_cmd, whether args start with a
	// command and whether the script's user may run them.
	CheckACL(args [][]byte) (known, allowed bool)
}

// The reasons for which a Runner gives a script up. The caller must undo the
// script's writes, as these texts promise.
var (
	ErrTimeLimit   error = replyError("ERR Script passed its time limit and was dropped: none of its writes were applied")
	ErrMemoryLimit error = replyError("ERR Script passed its memory limit and was dropped: none of its writes were applied")
	ErrKilled      error = replyError("ERR Script killed by user with SCRIPT KILL or FUNCTION KILL: none of its writes were applied")
	ErrInternal    error = replyError("ERR Script met a fault in the Lua interpreter and was dropped: none of its writes were applied")
)

// The defaults of Options.
const (
	DefaultTimeLimit        = time.Second
	DefaultMemoryLimitBytes = 256 << 20
	// defaultWallFactor times the time limit is the default wall time limit.
	defaultWallFactor = 5
)

// Options configure a Runner. A zero field takes its default.
type Options struct {
	// TimeLimit bounds a script's own running time, which leaves out Host.Call.
	TimeLimit time.Duration
	// WallTimeLimit bounds all of a script's time, and so ends an endless loop of
	// slow calls. The default is five times TimeLimit.
	WallTimeLimit time.Duration
	// MemoryLimitBytes bounds what a script keeps reachable, with its reply. What
	// the Host keeps for it is the Host's to bound.
	MemoryLimitBytes int
	// Progress, if set, is called every few milliseconds on a script's goroutine,
	// with the time since the script began.
	Progress func(elapsed time.Duration)
	// Logger receives redis.log. The default discards it.
	Logger *slog.Logger
}

// Runner runs scripts one after another. Only Kill is safe from a second
// goroutine. It is costly to make, cheap to reuse, and needs no closing.
type Runner struct {
	machine *vm.Machine
	library *lualib.Library
	logger  *slog.Logger
	entry   *lua.LFunction
	// scriptGlobals are what scripts see.
	scriptGlobals *lua.LTable
	// libraryEnv is what libraries see. It is empty, and its metatable leads to
	// loadGlobals while a library's body runs and to functionGlobals afterwards.
	libraryEnv, loadGlobals, functionGlobals *lua.LTable

	job job
	// args and argBytes are reused from call to call.
	args     [][]byte
	argBytes []byte
}

// job is what a Runner is running: a script, a function or a library's body.
type job struct {
	script     *Script
	function   *Function
	library    *Library
	keys, args [][]byte
	host       Host
	out        *resp.Writer
	// version is the protocol of the script's calls.
	version resp.Version
	// loading is set while a library's body runs.
	loading bool
	// callback is the body of function, once the library has registered it.
	callback *lua.LFunction
	inHost   bool
}

// NewRunner returns a Runner.
func NewRunner(options Options) *Runner {
	timeLimit := cmp.Or(options.TimeLimit, DefaultTimeLimit)
	r := &Runner{logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler))}
	r.machine = vm.New(vm.Limits{
		Time:        timeLimit,
		WallTime:    cmp.Or(options.WallTimeLimit, defaultWallFactor*timeLimit),
		MemoryBytes: cmp.Or(options.MemoryLimitBytes, DefaultMemoryLimitBytes),
		Progress:    options.Progress,
	})
	r.library = lualib.New(r.machine)
	r.entry = vm.Function(r.enter)
	r.installGlobals()
	return r
}

// Run runs a script and writes its reply to out. A script that fails by itself
// gets an error reply, and its earlier writes stand.
//
// If Run returns an error it has written nothing, and the caller must drop the
// script's writes. The error is the Host's, ErrTimeLimit, ErrMemoryLimit,
// ErrKilled or ErrInternal.
func (r *Runner) Run(s *Script, keys, args [][]byte, host Host, out *resp.Writer) error {
	return r.reply(job{script: s, keys: keys, args: args, host: host, out: out}, s.SHA1)
}

// RunFunction is Run for a library's function.
func (r *Runner) RunFunction(f *Function, keys, args [][]byte, host Host, out *resp.Writer) error {
	return r.reply(job{function: f, library: f.library, keys: keys, args: args, host: host, out: out}, f.Name)
}

// Kill makes the running script end with ErrKilled, after any Host.Call that it
// is in. It does nothing to an idle Runner.
func (r *Runner) Kill() { r.machine.Kill() }

func (r *Runner) reply(j job, name string) error {
	mark := j.out.Mark()
	failure, err := r.run(j)
	if failure != nil || err != nil {
		j.out.Rewind(mark)
	}
	if failure != nil {
		j.out.Error(fmt.Sprintf("%s script: %s, on %s:%d.", errorText(failure.Value), name, failure.Source, failure.Line))
	}
	return err
}

// run returns the job's own error, or the reason why it was given up.
func (r *Runner) run(j job) (*vm.Error, error) {
	j.version = resp.V2
	r.job = j
	r.machine.Begin()
	err := r.machine.Run(r.entry)
	inHost := r.job.inHost
	r.job = job{}
	if r.machine.End() {
		r.forget()
	}
	switch cause := err.(type) { //nolint:errorlint // the Machine wraps nothing, and a Host's error must pass whatever it wraps
	case nil:
		return nil, nil
	case *vm.Error:
		return cause, nil
	case *vm.Fault:
		if inHost {
			// The Host broke an invariant, which is no script's to survive.
			panic(fmt.Sprintf("%s\n\n%s", cause.Message, cause.Stack))
		}
		r.logger.Error("fault in the Lua interpreter", "cause", cause.Message, "stack", string(cause.Stack))
		return nil, ErrInternal
	}
	switch {
	case errors.Is(err, vm.ErrTimeLimit):
		return nil, ErrTimeLimit
	case errors.Is(err, vm.ErrMemoryLimit):
		return nil, ErrMemoryLimit
	case errors.Is(err, vm.ErrKilled):
		return nil, ErrKilled
	}
	return nil, err
}

// forget lets go of all that a job brought or grew. After a light job that is
// not worth its time, as the next job replaces it all.
func (r *Runner) forget() {
	r.scriptGlobals.RawSetString("KEYS", lua.LFalse)
	r.scriptGlobals.RawSetString("ARGV", lua.LFalse)
	r.args, r.argBytes = nil, nil
}

// enter is the bottom of every job's stack.
func (r *Runner) enter(c vm.Call) int {
	j := &r.job
	var result lua.LValue
	if j.script != nil {
		r.library.Reset(r.scriptGlobals)
		r.scriptGlobals.RawSetString("KEYS", stringList(c, j.keys))
		r.scriptGlobals.RawSetString("ARGV", stringList(c, j.args))
		result = c.Invoke(j.script.program.Closure(r.scriptGlobals))
	} else {
		r.runLibraryBody(c)
		if j.function == nil {
			return 0
		}
		result = c.Invoke(j.callback, stringList(c, j.keys), stringList(c, j.args))
	}
	c.Push(result)
	encoder{c, j.out, j.version}.value(result, 0)
	return 0
}

// stringList copies items into one allocation, which a table's strings share.
func stringList(c vm.Call, items [][]byte) *lua.LTable {
	size := 0
	for _, item := range items {
		size += len(item)
	}
	c.Spend(size + len(items)*vm.SlotBytes)
	var all strings.Builder
	all.Grow(size)
	table := vm.NewTable(len(items), 0)
	for i, item := range items {
		all.Write(item)
		table.RawSetInt(i+1, lua.LString(all.String()[all.Len()-len(item):]))
	}
	return table
}

// errorText words the value that a script failed with.
func errorText(value lua.LValue) string {
	table, ok := value.(*lua.LTable)
	if !ok {
		return "ERR " + vm.Display(value)
	}
	if text, ok := vm.ToString(table.RawGetString("err")); ok {
		return text
	}
	return "ERR unknown error"
}
