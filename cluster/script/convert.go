package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// maxReplyDepth is where a reply that nests on is cut off with an error.
const maxReplyDepth = 2000

// tagged returns {tag = value}, Lua's form of the replies that it has no type for.
func tagged(tag string, value lua.LValue) *lua.LTable {
	table := vm.NewTable(0, 1)
	table.RawSetString(tag, value)
	return table
}

// decode converts a command's reply to Lua.
func decode(c vm.Call, reply resp.Value) lua.LValue {
	switch reply.Kind {
	case resp.Integer:
		return lua.LNumber(reply.Int)
	case resp.Bulk:
		return lua.LString(reply.Text)
	case resp.Simple:
		return tagged("ok", lua.LString(reply.Text))
	case resp.Error:
		table := errorTable(string(reply.Text))
		table.RawSetString("ignore_error_stats_update", lua.LTrue)
		return table
	case resp.Null:
		if resp.Kind(reply.Raw[0]) == resp.Null {
			return lua.LNil
		}
		return lua.LFalse
	case resp.Boolean:
		return lua.LBool(string(reply.Text) == "t")
	case resp.Double:
		n, _ := vm.ParseNumber(string(reply.Text))
		return tagged("double", lua.LNumber(n))
	case resp.BigNumber:
		return tagged("big_number", lua.LString(reply.Text))
	case resp.Verbatim:
		format, text, _ := strings.Cut(string(reply.Text), ":")
		verbatim := tagged("string", lua.LString(text))
		verbatim.RawSetString("format", lua.LString(format))
		return tagged("verbatim_string", verbatim)
	}
	return decodeAggregate(c, reply.Kind, reply.Items)
}

func decodeAggregate(c vm.Call, kind resp.Kind, items []resp.Value) lua.LValue {
	c.Reserve(vm.TableBytes + len(items)*vm.SlotBytes)
	switch kind {
	case resp.Map:
		table := vm.NewTable(0, len(items)/2)
		for i := 0; i < len(items); i += 2 {
			c.Set(table, decode(c, items[i]), decode(c, items[i+1]))
		}
		return tagged("map", table)
	case resp.Set:
		table := vm.NewTable(0, len(items))
		for _, item := range items {
			c.Set(table, decode(c, item), lua.LTrue)
		}
		return tagged("set", table)
	}
	table := vm.NewTable(len(items), 0)
	for i, item := range items {
		table.RawSetInt(i+1, decode(c, item))
	}
	return table
}

// encoder converts a script's result to a reply. It runs no metamethods. The
// reply counts as the script's memory, as a small table can stand for a huge one.
type encoder struct {
	c   vm.Call
	out *resp.Writer
	// version is the one that the script chose, which decides what booleans mean.
	version resp.Version
}

func (e encoder) value(value lua.LValue, depth int) {
	const headerBytes = 8
	e.c.Reserve(headerBytes)
	switch value := value.(type) {
	case lua.LString:
		e.out.BulkString(e.text(value))
	case lua.LNumber:
		e.out.Int(vm.Truncate(float64(value)))
	case lua.LBool:
		switch {
		case e.version == resp.V3:
			e.out.Bool(bool(value))
		case bool(value):
			e.out.Int(1)
		default:
			e.out.Null()
		}
	case *lua.LTable:
		if depth == maxReplyDepth {
			e.out.Error("ERR reached lua stack limit")
		} else if !e.taggedScalar(value) {
			e.aggregate(value, depth+1)
		}
	default:
		e.out.Null()
	}
}

func (e encoder) text(text lua.LString) string {
	e.c.Reserve(len(text))
	return string(text)
}

// line returns a string as far as C reads it.
func (e encoder) line(text lua.LString) string {
	line, _, _ := strings.Cut(e.text(text), "\x00")
	return line
}

func (e encoder) taggedScalar(table *lua.LTable) bool {
	if text, ok := table.RawGetString("err").(lua.LString); ok {
		e.out.Error(strings.TrimRight(e.line(text), "\r\n"))
	} else if text, ok := table.RawGetString("ok").(lua.LString); ok {
		e.out.Simple(e.line(text))
	} else if n, ok := table.RawGetString("double").(lua.LNumber); ok {
		e.out.Double(float64(n))
	} else if digits, ok := table.RawGetString("big_number").(lua.LString); ok {
		e.out.BigNumber([]byte(strings.NewReplacer("\r", " ", "\n", " ").Replace(e.text(digits))))
	} else {
		verbatim, ok := table.RawGetString("verbatim_string").(*lua.LTable)
		return ok && e.verbatim(verbatim)
	}
	return true
}

func (e encoder) verbatim(table *lua.LTable) bool {
	format, hasFormat := table.RawGetString("format").(lua.LString)
	text, hasText := table.RawGetString("string").(lua.LString)
	if !hasFormat || !hasText {
		return false
	}
	e.out.Verbatim(e.text(text))
	if e.out.RESP3() {
		// The Writer knows only the format txt.
		start := len(e.out.Buf) - len("txt:") - len(text) - len("\r\n")
		copy(e.out.Buf[start:start+len("txt")], e.line(format)+"   ")
	}
	return true
}

func (e encoder) aggregate(table *lua.LTable, depth int) {
	if fields, ok := table.RawGetString("map").(*lua.LTable); ok {
		e.out.Map(countFields(fields))
		for key, value := range vm.Fields(fields) {
			e.value(key, depth)
			e.value(value, depth)
		}
		return
	}
	if members, ok := table.RawGetString("set").(*lua.LTable); ok {
		e.out.Set(countFields(members))
		for key := range vm.Fields(members) {
			e.value(key, depth)
		}
		return
	}
	count := 0
	for vm.GetInt(table, count+1) != lua.LNil {
		count++
	}
	e.out.Array(count)
	for i := range count {
		e.value(vm.GetInt(table, i+1), depth)
	}
}

func countFields(table *lua.LTable) (count int) {
	for range vm.Fields(table) {
		count++
	}
	return count
}
