package vm

import (
	"math"
	"reflect"

	lua "github.com/yuin/gopher-lua"
)

// gopher-lua keeps every positive integer key in a table's array, so that
// t[60000000] = true takes a gigabyte and # is wrong for sparse tables. Here the
// array grows only by one slot at a time and never shrinks. A larger integer is
// stored in the hash part as a sparseKey, and moves when the array reaches it.
// So integer keys must go through this file, never through the library.
type sparseKey int

func (k sparseKey) String() string     { return lua.LNumber(k).String() }
func (sparseKey) Type() lua.LValueType { return lua.LTNumber }

// arrayField locates the array, whose length the library does not export.
var arrayField, _ = reflect.TypeFor[lua.LTable]().FieldByName("array")

func arrayLen(t *lua.LTable) int { return reflect.ValueOf(t).Elem().Field(arrayField.Index[0]).Len() }

func asIndex(key lua.LValue) (int, bool) {
	n, ok := key.(lua.LNumber)
	if !ok || !(n >= 1 && n <= 1<<53) {
		return 0, false
	}
	return int(n), lua.LNumber(int(n)) == n
}

// NewTable returns a table with room for so many items and fields.
func NewTable(items, fields int) *lua.LTable { return (*lua.LState)(nil).CreateTable(items, fields) }

// Get reads a field, ignoring metamethods.
func Get(t *lua.LTable, key lua.LValue) lua.LValue {
	if i, ok := asIndex(key); ok {
		return GetInt(t, i)
	}
	return t.RawGetH(key)
}

// GetInt is Get for an integer key.
func GetInt(t *lua.LTable, i int) lua.LValue {
	if i < 1 {
		return t.RawGetH(lua.LNumber(i))
	}
	if value := t.RawGetInt(i); value != lua.LNil {
		return value
	}
	return t.RawGetH(sparseKey(i))
}

// Set writes a field, ignoring metamethods.
func (c Call) Set(t *lua.LTable, key, value lua.LValue) {
	c.CheckWritable(t)
	if i, ok := asIndex(key); ok {
		SetInt(t, i, value)
		return
	}
	c.checkKey(key)
	setHashed(t, key, value)
}

func (c Call) checkKey(key lua.LValue) {
	if key == lua.LNil {
		c.fail("table index is nil")
	}
	if n, ok := key.(lua.LNumber); ok && math.IsNaN(float64(n)) {
		c.fail("table index is NaN")
	}
}

// SetInt writes an integer key of a table that is known to be writable.
func SetInt(t *lua.LTable, i int, value lua.LValue) {
	switch size := arrayLen(t); {
	case i < 1:
		setHashed(t, lua.LNumber(i), value)
	case i <= size:
		t.RawSetInt(i, value)
	case i == size+1 && i < lua.MaxArrayIndex && value != lua.LNil:
		t.RawSetInt(i, value)
		absorb(t, i+1)
	default:
		setHashed(t, sparseKey(i), value)
	}
}

// setHashed spares a table its hash part when there is nothing to delete.
func setHashed(t *lua.LTable, key, value lua.LValue) {
	if value != lua.LNil || t.RawGetH(key) != lua.LNil {
		t.RawSetH(key, value)
	}
}

// absorb moves the run of sparse keys that starts at next onto the array's end.
func absorb(t *lua.LTable, next int) {
	for ; next < lua.MaxArrayIndex; next++ {
		value := t.RawGetH(sparseKey(next))
		if value == lua.LNil {
			return
		}
		t.RawSetH(sparseKey(next), lua.LNil)
		t.RawSetInt(next, value)
	}
}

// Len is the # operator: an index whose value is set and whose successor's is not.
func Len(t *lua.LTable) int {
	set, unset := 0, arrayLen(t)
	if unset == 0 || t.RawGetInt(unset) != lua.LNil {
		return unset
	}
	for unset-set > 1 {
		if middle := (set + unset) / 2; t.RawGetInt(middle) == lua.LNil {
			unset = middle
		} else {
			set = middle
		}
	}
	return set
}

// Next returns the field after key, or nils after the last: the array in
// order, then the other fields in the order in which they were first set.
func Next(t *lua.LTable, key lua.LValue) (lua.LValue, lua.LValue) {
	if i, ok := asIndex(key); ok && i > arrayLen(t) {
		key = sparseKey(i)
	}
	key, value := t.Next(key)
	if i, ok := key.(sparseKey); ok {
		key = lua.LNumber(i)
	}
	return key, value
}

// Fields iterates over a table in the order of Next.
func Fields(t *lua.LTable) func(yield func(key, value lua.LValue) bool) {
	return func(yield func(key, value lua.LValue) bool) {
		for key, value := Next(t, lua.LNil); key != lua.LNil && yield(key, value); {
			key, value = Next(t, key)
		}
	}
}

// Freeze makes a table read-only to Lua, with all the tables that it reaches.
func (m *Machine) Freeze(t *lua.LTable) {
	if _, done := m.frozen[t]; done {
		return
	}
	m.frozen[t] = struct{}{}
	if meta, ok := t.Metatable.(*lua.LTable); ok {
		m.Freeze(meta)
	} else {
		// The interpreter ignores a metatable that is no table, and CheckWritable
		// need not look up the many tables that have none.
		t.Metatable = lua.LFalse
	}
	for _, value := range Fields(t) {
		if inner, ok := value.(*lua.LTable); ok {
			m.Freeze(inner)
		}
	}
}

// CheckWritable fails if a table is frozen.
func (c Call) CheckWritable(t *lua.LTable) {
	if t.Metatable == lua.LNil {
		return
	}
	if _, frozen := c.frozen[t]; frozen {
		c.fail("Attempt to modify a readonly table")
	}
}

// Metatable returns the metatable that Lua code sees on a value, or nil.
func (m *Machine) Metatable(value lua.LValue) *lua.LTable {
	switch value := value.(type) {
	case *lua.LTable:
		meta, _ := value.Metatable.(*lua.LTable)
		return meta
	case lua.LString:
		return m.stringMeta
	}
	return nil
}

// Metamethod returns a field of a value's metatable, or Lua's nil.
func (m *Machine) Metamethod(value lua.LValue, event string) lua.LValue {
	if meta := m.Metatable(value); meta != nil {
		return meta.RawGetString(event)
	}
	return lua.LNil
}
