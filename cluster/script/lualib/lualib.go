// Package lualib is the standard library that Redis gives to scripts: parts of
// Lua 5.1's, with cjson, cmsgpack, struct and bit.
//
// Nothing in it reaches a file or a process. Each function that can run long
// ticks its Machine, and each that can allocate much reserves the memory first.
package lualib

import (
	"maps"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

// Library is the standard library of one Machine.
type Library struct {
	modules map[string]lua.LValue
	// The rest belongs to the current program.
	globals *lua.LTable
	random  generator
	json    jsonConfig
}

// New builds the library, and gives the Machine's strings their methods.
func New(m *vm.Machine) *Library {
	l := &Library{}
	methods := stringModule()
	m.SetStringMethods(methods)
	l.modules = map[string]lua.LValue{
		"_VERSION":  lua.LString("Lua 5.1"),
		"string":    methods,
		"table":     tableModule(),
		"math":      l.random.mathModule(),
		"coroutine": coroutineModule(),
		"os":        Module(map[string]vm.Func{"clock": func(c vm.Call) int { return c.ReturnNumber(c.Now().Seconds()) }}),
		"bit":       bitModule(),
		"struct":    structModule(),
		"cjson":     l.json.module(),
		"cmsgpack":  msgpackModule(),
	}
	for name, fn := range vm.Fields(l.baseModule()) {
		l.modules[name.String()] = fn
	}
	return l
}

// NewGlobals returns a table of globals that holds the library and _G.
func (l *Library) NewGlobals() *lua.LTable {
	globals := vm.NewTable(0, len(l.modules))
	for _, name := range slices.Sorted(maps.Keys(l.modules)) {
		globals.RawSetString(name, l.modules[name])
	}
	globals.RawSetString("_G", globals)
	return globals
}

// Reset forgets the last program's settings. Code that the next one loads gets
// the given globals.
func (l *Library) Reset(globals *lua.LTable) {
	l.globals, l.random, l.json = globals, generator{}, defaultJSONConfig()
}

// Module returns a table of native functions, in the order of their names.
func Module(functions map[string]vm.Func) *lua.LTable {
	module := vm.NewTable(0, len(functions))
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		module.RawSetString(name, vm.Function(functions[name]))
	}
	return module
}
