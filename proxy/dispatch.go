package proxy

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// Errors that several commands give.
const (
	errSyntax     = command.Error("ERR syntax error")
	errNotInteger = command.Error("ERR value is not an integer or out of range")
	errNoAuth     = command.Error("NOAUTH Authentication required.")
)

// handler runs a command that the proxy serves, whose arity is right. It writes
// to the connection's reply, or else returns an error that is the reply.
type handler func(c *conn, cmd *fsm.Command) error

// bind gives the rows of the table their handlers.
func bind(table *command.Table) []handler {
	handlers := make([]handler, len(table.All()))
	for _, group := range []map[string]handler{
		sessionHandlers(), clientHandlers(), trackingHandlers(), transactionHandlers(),
		pubSubHandlers(), scriptHandlers(), serverHandlers(), idHandlers(),
		slownessHandlers(), memoryHandlers(),
		aclHandlers(), replicaHandlers(),
	} {
		rebind(handlers, table, group)
	}
	for _, spec := range table.All() {
		if spec.Refusal != "" {
			handlers[spec.ID] = func(*conn, *fsm.Command) error { return errRefused(spec) }
		}
	}
	return handlers
}

func rebind(handlers []handler, table *command.Table, named map[string]handler) {
	for name, h := range named {
		handlers[table.Named(name).ID] = h
	}
}

// runAlone runs a command after the batch, or gives the error of its lookup.
func (c *conn) runAlone(cmd *fsm.Command, err error) {
	if err != nil || !c.continuesSeries(cmd.Spec) {
		c.runBatch()
	}
	if isWebRequest(cmd.Args[0]) {
		c.turnAway("HTTP")
	}
	if c.closing {
		return
	}
	skipped := c.replyMode == skipNext
	if skipped {
		c.replyMode, c.reply = repliesOn, &c.muted
	}
	if err == nil {
		err = c.permit(cmd)
	}
	switch {
	case err != nil:
		c.refuse(cmd.Spec, err)
	case c.multi.open && !endsQueuing(cmd.Spec):
		c.enqueue(cmd)
	case c.joinsSeries(cmd):
		c.addToSeries(cmd.Spec)
	default:
		c.runNow(cmd)
	}
	if c.tracking.caching && !c.multi.open && (cmd.Spec == nil || !strings.HasPrefix(cmd.Spec.Name, "client|")) {
		c.tracking.caching = false
	}
	if c.sendIfLarge(); skipped {
		c.setReplyMode(c.replyMode)
	}
}

func (c *conn) runNow(cmd *fsm.Command) {
	alone := []fsm.Command{*cmd}
	work := alone
	if cmd.Spec.Name == "exec" {
		c.runBatch() // the series that it could not join
		work = c.multi.queued
	}
	if !c.begin(work) {
		return
	}
	switch {
	case !isData(cmd.Spec) || c.port.handlers[cmd.Spec.ID] != nil:
		c.runCounted(cmd)
		c.tellMonitors(alone)
	case cmd.Spec.Is(command.Blocking):
		c.tellMonitors(alone)
		c.runBlocking(cmd)
	default:
		c.runData(alone)
	}
	c.end(work)
}

// permit checks a command against the connection's state.
func (c *conn) permit(cmd *fsm.Command) error {
	switch spec, refusal := cmd.Spec, c.screen(cmd); {
	case refusal != nil:
		return refusal
	case c.multi.open && spec.Is(command.NoMulti):
		return command.Error("ERR Command not allowed inside a transaction")
	case spec.Refusal != "":
		return errRefused(spec)
	case c.onlyListens() && !suitsListener(spec):
		return errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", spec.Name)
	case spec.Is(command.DenyOOM) && (c.multi.open || !isData(spec)) && c.data.OutOfMemory():
		return fsm.ErrOutOfMemory
	case !spec.Is(command.AllowBusy):
		return c.errBusy()
	}
	return nil
}

// refuse answers a command that may not run, which dooms an open transaction.
func (c *conn) refuse(spec *command.Spec, err error) {
	if c.multi.doomed = c.multi.open; spec != nil && spec.Name == "exec" {
		c.endTransaction()
		err = errorf("EXECABORT Transaction discarded because of: %s", strings.TrimPrefix(err.Error(), "ERR "))
	}
	c.countRefusal(spec, err)
	c.reply.Error(err.Error())
}

func (c *conn) runHandler(cmd *fsm.Command) {
	h := c.port.handlers[cmd.Spec.ID]
	if h == nil {
		c.reply.Error(fmt.Sprintf("ERR unknown command '%s'", cmd.Spec.Name))
	} else if err := h(c, cmd); err != nil {
		c.reply.Error(err.Error())
	}
}

// Serve implements wave.Connection.
func (c *conn) Serve(cmd *fsm.Command, out *resp.Writer) {
	reply, nested := c.reply, c.nested
	c.reply, c.nested = out, true
	c.runHandler(cmd)
	c.reply, c.nested = reply, nested
}

// ok gives the reply of a command that has succeeded, unless there is an error.
func (c *conn) ok(err error) error {
	if err == nil {
		c.reply.OK()
	}
	return err
}

// is compares an argument with a word, in any letter case.
func is(arg []byte, word string) bool {
	return len(arg) == len(word) && bytes.EqualFold(arg, []byte(word))
}

func errorf(format string, args ...any) error { return command.Error(fmt.Sprintf(format, args...)) }

func errRefused(spec *command.Spec) error {
	return errorf("ERR %s is not supported: %s", strings.ToUpper(strings.ReplaceAll(spec.Name, "|", " ")), spec.Refusal)
}

// errSubcommand is Redis's reply to options that a subcommand does not take.
func errSubcommand(cmd *fsm.Command) error {
	return errorf("ERR unknown subcommand or wrong number of arguments for '%.128s'. Try %s HELP.", cmd.Args[1], bytes.ToUpper(cmd.Args[0]))
}

func writeWords(w *resp.Writer, words ...string) {
	for _, word := range words {
		w.BulkString(word)
	}
}

func writeStrings(w *resp.Writer, items []string) {
	w.Array(len(items))
	writeWords(w, items...)
}
