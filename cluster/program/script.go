package program

import (
	"github.com/flotilla-cache/flotilla/cluster/overdue"
	"github.com/flotilla-cache/flotilla/cluster/script"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const (
	errNoScript = command.Error("NOSCRIPT No matching script. Please use EVAL.")

	// messageOverheadBytes is what a kept message or key costs beyond its text.
	messageOverheadBytes = 96
)

// IsScript reports whether c is one of the EVAL and FCALL commands.
func IsScript(c *fsm.Command) bool { return c.Spec.Is(command.Script) }

// HasSource reports whether c carries a script's source, as EVAL does.
func HasSource(c *fsm.Command) bool { return c.Spec.Name == "eval" || c.Spec.Name == "eval_ro" }

func isFunctionCall(c *fsm.Command) bool { return c.Spec.Name[0] == 'f' }

// invocation is a script or a function, with what it is given.
type invocation struct {
	script     *script.Script
	function   *script.Function
	keys, args [][]byte
	readOnly   bool
	// declared says that it has flags, and allowsOOM that allow-oom is among them.
	declared, allowsOOM bool
}

func (in *Interpreter) runScript(c *fsm.Command, db int) error {
	out := &in.outcome.Replies
	in.outcome.Wait = nil
	call, err := in.resolve(c)
	if in.Serve == nil && (err == errNoScript || err == script.ErrFunctionNotFound) { //nolint:errorlint // never wrapped
		// The caller's node may know it a moment before this one does.
		return Stopped(fsm.Elsewhere)
	}
	if err == nil && call.declared && !call.readOnly && !call.allowsOOM && in.OutOfMemory() {
		err = fsm.ErrOutOfMemory
	}
	if err != nil {
		out.Error(err.Error())
		return nil
	}
	if in.runner == nil {
		in.runner = in.newRunner()
	}
	host := &in.host
	host.in, host.db, host.readOnly, host.keptBytes = in, db, call.readOnly, 0
	host.declared, in.program.Exempt = call.declared, call.allowsOOM
	host.running = c
	defer host.release()
	defer in.passOnError(len(out.Buf), in.calls.Len())
	if call.function != nil {
		return in.runner.RunFunction(call.function, call.keys, call.args, host, out)
	}
	return in.runner.Run(call.script, call.keys, call.args, host, out)
}

// MayWrite reports whether c can change anything. Unlike ReadOnly, it goes by a script's own flags too.
func (e *Environment) MayWrite(c *fsm.Command) bool {
	if !IsScript(c) || c.Spec.Is(command.ReadOnly) {
		return c.Spec.Is(command.Write) || IsPublish(c)
	}
	call, err := e.resolve(c)
	return err != nil || !call.readOnly
}

// resolve makes Redis's checks, in its order.
func (e *Environment) resolve(c *fsm.Command) (call invocation, err error) {
	const digestLength = 40
	errCount := command.Error("ERR value is not an integer or out of range")
	switch {
	case isFunctionCall(c):
		if call.function = e.Catalog.View().Libraries.Function(c.Args[1]); call.function == nil {
			return call, script.ErrFunctionNotFound
		}
		errCount = "ERR Bad number of keys provided"
	case !HasSource(c) && len(c.Args[1]) != digestLength:
		return call, errNoScript
	}
	switch count, ok := resp.ParseInt(c.Args[2]); {
	case !ok:
		return call, errCount
	case count > int64(len(c.Args)-3):
		return call, command.Error("ERR Number of keys can't be greater than number of args")
	case count < 0:
		return call, command.Error("ERR Number of keys can't be negative")
	default:
		call.keys, call.args = c.Args[3:3+count], c.Args[3+count:]
	}
	if call.function != nil {
		return call, call.judge(c, call.function.Flags, true)
	}
	if HasSource(c) {
		call.script, err = e.Catalog.Compile(c.Args[1])
	} else if call.script = e.Catalog.Script(c.Args[1]); call.script == nil {
		err = errNoScript
	}
	if err != nil {
		return call, err
	}
	return call, call.judge(c, call.script.Flags, call.script.Shebang)
}

// judge decides whether the call may write.
func (call *invocation) judge(c *fsm.Command, flags script.Flags, declared bool) error {
	if declared && !flags.Has(script.NoWrites) && c.Spec.Is(command.ReadOnly) {
		return script.ErrNotReadOnly
	}
	call.declared, call.allowsOOM = declared, flags.Has(script.AllowOOM)
	call.readOnly = flags.Has(script.NoWrites) || c.Spec.Is(command.ReadOnly)
	return nil
}

// scriptHost runs the commands of one script.
type scriptHost struct {
	in        *Interpreter
	db        int
	readOnly  bool
	declared  bool
	keptBytes int

	// running is the EVAL or FCALL, and notice is set once it is overdue.
	running *fsm.Command
	notice  *overdue.Notice

	command fsm.Command
	reply   resp.Writer
	tracked map[string]struct{}
}

func (h *scriptHost) release() {
	if h.notice != nil {
		h.notice.Withdraw()
	}
	h.running, h.notice = nil, nil
	h.in.program.Exempt = false
	h.command.Args, h.tracked = nil, nil
	if cap(h.reply.Buf) > fsm.RecordBytes {
		h.reply.Buf = nil
	}
}

func (h *scriptHost) Call(args [][]byte, version resp.Version) ([]byte, error) {
	h.reply.Buf, h.reply.Version = h.reply.Buf[:0], version
	if err := h.admit(args); err != nil {
		h.in.calls.Reject(h.in.Table.Named(string(args[0])), err)
		h.reply.Error(err.Error())
		return h.reply.Buf, nil
	}
	if h.in.program.Tracked && h.command.Spec.Is(command.ReadOnly) {
		h.track()
	}
	_, err := h.in.runCommand(&h.command, &h.db, &h.reply)
	if !h.declared && h.command.Spec.Is(command.Write) {
		// As in Redis, so that a script can drain a queue when memory is full.
		h.in.program.Exempt = true
	}
	h.observe()
	if err == nil && h.keptBytes > script.DefaultMemoryLimitBytes {
		err = script.ErrMemoryLimit
	}
	return h.reply.Buf, err
}

func (h *scriptHost) admit(args [][]byte) error {
	spec, err := h.in.Table.Lookup(args)
	switch {
	case spec == nil:
		return command.Error("ERR Unknown Redis command called from script")
	case err != nil:
		return command.Error("ERR Wrong number of args calling Redis command from script")
	case spec.Is(command.NoScript):
		return command.Error("ERR This Redis command is not allowed from script")
	}
	if err := h.in.permit(spec, args); err != nil {
		return err
	}
	h.command = fsm.NewCommand(spec, args, h.command.Keys)
	if h.readOnly && (spec.Is(command.Write) || IsPublish(&h.command)) {
		return command.Error("ERR Write commands are not allowed from read-only scripts.")
	}
	return nil
}

func (h *scriptHost) track() {
	if h.tracked == nil {
		h.tracked = map[string]struct{}{}
	}
	for i := range h.command.Keys {
		key := string(h.command.Key(i))
		if _, known := h.tracked[key]; !known {
			h.tracked[key] = struct{}{}
			h.in.outcome.Reads = append(h.in.outcome.Reads, key)
			h.keptBytes += len(key) + messageOverheadBytes
		}
	}
}
