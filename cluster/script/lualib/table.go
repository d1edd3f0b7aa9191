package lualib

import (
	"sort"

	lua "github.com/yuin/gopher-lua"

	"github.com/flotilla-cache/flotilla/cluster/script/vm"
)

func tableModule() *lua.LTable {
	return Module(map[string]vm.Func{
		"concat":   concatItems,
		"foreach":  forEachField,
		"foreachi": forEachItem,
		"getn":     func(c vm.Call) int { return c.ReturnNumber(float64(vm.Len(c.Table(1)))) },
		"insert":   insertItem,
		"maxn":     maxKey,
		"remove":   removeItem,
		"setn": func(c vm.Call) int {
			c.Table(1)
			c.Errorf("'setn' is obsolete")
			return 0
		},
		"sort": sortItems,
	})
}

func concatItems(c vm.Call) int {
	separator, table := c.OptString(2, ""), c.Table(1)
	out := c.NewBuffer()
	for i, last := c.OptInt(3, 1), c.OptInt(4, vm.Len(table)); i <= last; i++ {
		c.Tick()
		item := vm.GetInt(table, i)
		text, ok := vm.ToString(item)
		if !ok {
			c.Errorf("invalid value (%s) at index %d in table for 'concat'", item.Type(), i)
		}
		if out.Add(text); i < last {
			out.Add(separator)
		}
	}
	return c.Return(out.Value())
}

func forEachField(c vm.Call) int {
	table, visit := c.Table(1), c.Callback(2)
	for key, value := range vm.Fields(table) {
		c.Tick()
		if result := c.Invoke(visit, key, value); result != lua.LNil {
			return c.Return(result)
		}
	}
	return 0
}

func forEachItem(c vm.Call) int {
	table, visit := c.Table(1), c.Callback(2)
	for i := range vm.Len(table) {
		c.Tick()
		if result := c.Invoke(visit, lua.LNumber(i+1), vm.GetInt(table, i+1)); result != lua.LNil {
			return c.Return(result)
		}
	}
	return 0
}

func insertItem(c vm.Call) int {
	table := c.Table(1)
	c.CheckWritable(table)
	position := vm.Len(table) + 1
	switch c.Count() {
	case 2:
	case 3:
		end := position
		position = c.Int(2)
		for i := end; i > position; i-- {
			c.Tick()
			vm.SetInt(table, i, vm.GetInt(table, i-1))
		}
	default:
		c.Errorf("wrong number of arguments to 'insert'")
	}
	vm.SetInt(table, position, c.Arg(c.Count()))
	return 0
}

func removeItem(c vm.Call) int {
	table := c.Table(1)
	last := vm.Len(table)
	position := c.OptInt(2, last)
	if position < 1 || position > last {
		return 0
	}
	c.CheckWritable(table)
	removed := vm.GetInt(table, position)
	for i := position; i < last; i++ {
		vm.SetInt(table, i, vm.GetInt(table, i+1))
	}
	vm.SetInt(table, last, lua.LNil)
	return c.Return(removed)
}

func maxKey(c vm.Call) int {
	var largest lua.LNumber
	for key := range vm.Fields(c.Table(1)) {
		if n, ok := key.(lua.LNumber); ok {
			largest = max(largest, n)
		}
	}
	return c.Return(largest)
}

// sorter sorts a table in place, so that a comparison may do anything to it.
type sorter struct {
	c     vm.Call
	table *lua.LTable
	size  int
	less  *lua.LFunction
}

func (s *sorter) Len() int { return s.size }

func (s *sorter) Less(i, j int) bool {
	s.c.Tick()
	a, b := vm.GetInt(s.table, i+1), vm.GetInt(s.table, j+1)
	if s.less == nil {
		return s.c.LessThan(a, b)
	}
	return lua.LVAsBool(s.c.Invoke(s.less, a, b))
}

func (s *sorter) Swap(i, j int) {
	a, b := vm.GetInt(s.table, i+1), vm.GetInt(s.table, j+1)
	vm.SetInt(s.table, i+1, b)
	vm.SetInt(s.table, j+1, a)
}

func sortItems(c vm.Call) int {
	s := &sorter{c: c, table: c.Table(1)}
	if !c.Absent(2) {
		s.less = c.Callback(2)
	}
	if s.size = vm.Len(s.table); s.size > 1 {
		c.CheckWritable(s.table)
		sort.Sort(s)
	}
	return 0
}
