package lualib

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

func coroutineModule() *lua.LTable {
	return Module(map[string]vm.Func{
		"create": func(c vm.Call) int { return c.Return(newCoroutine(c)) },
		"resume": resume,
		"running": func(c vm.Call) int {
			if co := c.Running(); co != nil {
				return c.Return(co)
			}
			return c.Return(lua.LNil)
		},
		"status": func(c vm.Call) int { return c.ReturnString(coroutineArg(c).Status()) },
		"wrap":   wrap,
		"yield": func(c vm.Call) int {
			c.Yield()
			return c.Count()
		},
	})
}

func newCoroutine(c vm.Call) *vm.Coroutine {
	body, ok := c.Arg(1).(*lua.LFunction)
	if !ok || body.IsG {
		c.ArgError(1, "Lua function expected")
	}
	return vm.NewCoroutine(body)
}

func coroutineArg(c vm.Call) *vm.Coroutine {
	co, ok := c.Arg(1).(*vm.Coroutine)
	if !ok {
		c.ArgError(1, "coroutine expected")
	}
	return co
}

func resume(c vm.Call) int {
	co := coroutineArg(c)
	c.Shift()
	if failure := c.Resume(co); failure != nil {
		return c.Return(lua.LFalse, failure.Value)
	}
	c.Prepend(lua.LTrue)
	return c.Count()
}

func wrap(c vm.Call) int {
	co := newCoroutine(c)
	return c.Return(vm.Function(func(c vm.Call) int {
		if failure := c.Resume(co); failure != nil {
			raiseAt(c, failure.Value, 1)
		}
		return c.Count()
	}, co))
}
