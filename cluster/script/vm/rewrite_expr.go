package vm

import (
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// maxConstructorBatches is how many batches of items the compiler can number.
const maxConstructorBatches = 511

func (r *rewriter) exprs(list []ast.Expr) []ast.Expr {
	for i, e := range list {
		list[i] = r.expr(e)
	}
	return list
}

// condition rewrites an expression whose truth the compiler may decide by its
// syntax, where a placeholder for nil would pass for a string.
func (r *rewriter) condition(e ast.Expr) ast.Expr {
	if _, ok := e.(*ast.NilExpr); ok {
		return e
	}
	return r.expr(e)
}

func (r *rewriter) expr(expr ast.Expr) ast.Expr {
	r.descend(expr)
	defer func() { r.depth-- }()
	switch e := expr.(type) {
	case *ast.NilExpr:
		// The compiler merges neighbouring loads of nil, even across a jump target.
		return r.placeholder(opNil, e)
	case *ast.NumberExpr:
		r.number(e)
	case *ast.StringExpr:
		r.useConstant(e.Value)
	case *ast.IdentExpr:
		if r.scopeOf(e.Value) == "global" {
			r.useConstant(e.Value)
		}
	case *ast.AttrGetExpr:
		return r.index(e)
	case *ast.TableExpr:
		return r.constructor(e)
	case *ast.FuncCallExpr:
		r.call(e)
	case *ast.FunctionExpr:
		r.closure(e)
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = r.condition(e.Lhs), r.condition(e.Rhs)
	case *ast.UnaryNotOpExpr:
		e.Expr = r.condition(e.Expr)
	case *ast.RelationalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.ArithmeticOpExpr:
		r.site(e, r.describe(e.Lhs), r.describe(e.Rhs))
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.StringConcatOpExpr:
		return r.concatenation(e)
	case *ast.UnaryLenOpExpr:
		return r.unary(opLength, e.Expr)
	case *ast.UnaryMinusOpExpr:
		if literal, ok := e.Expr.(*ast.NumberExpr); ok {
			r.number(literal)
			return e
		}
		return r.unary(opNegate, e.Expr)
	}
	return expr
}

// number respells a literal so that Go's syntax gives it Lua's value.
func (r *rewriter) number(e *ast.NumberExpr) {
	n, ok := ParseNumber(e.Value)
	if !ok {
		panic(&syntaxError{e.Line(), "malformed number near '" + e.Value + "'"})
	}
	e.Value = strconv.FormatFloat(n, 'e', -1, 64)
	r.useConstant(e.Value)
}

func (r *rewriter) describe(expr ast.Expr) operand {
	switch e := expr.(type) {
	case *ast.IdentExpr:
		return operand{r.scopeOf(e.Value), e.Value}
	case *ast.AttrGetExpr:
		if key, ok := e.Key.(*ast.StringExpr); ok {
			return operand{"field", key.Value}
		}
		return operand{"field", "?"}
	}
	return operand{}
}

// site records a node's operands under its line number.
func (r *rewriter) site(node ast.PositionHolder, operands ...operand) {
	node.SetLine(node.Line()&lineMask | len(r.chunk.sites)<<siteShift)
	r.chunk.sites = append(r.chunk.sites, operands)
}

func (r *rewriter) placeholder(op operator, where ast.PositionHolder) ast.Expr {
	name := r.marker + string(op)
	r.useConstant(name)
	return at(&ast.StringExpr{Value: name}, where)
}

// operate builds a call of an operator, from arguments that are rewritten.
func (r *rewriter) operate(op operator, where ast.PositionHolder, operands []operand, args ...ast.Expr) ast.Expr {
	call := at(&ast.FuncCallExpr{Func: r.placeholder(op, where), Args: args, AdjustRet: true}, where)
	r.site(call, operands...)
	return call
}

func multivalued(expr ast.Expr) bool {
	switch e := expr.(type) {
	case *ast.FuncCallExpr:
		return !e.AdjustRet
	case *ast.Comma3Expr:
		return !e.AdjustRet
	}
	return false
}

// single cuts an expression to one value, as parentheses do.
func single(expr ast.Expr) ast.Expr {
	switch e := expr.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
	return expr
}

func (r *rewriter) unary(op operator, e ast.Expr) ast.Expr {
	operands := []operand{r.describe(e)}
	return r.operate(op, e, operands, single(r.expr(e)))
}

// index leaves to the interpreter the keys that cannot be sparse: strings and 1.
func (r *rewriter) index(e *ast.AttrGetExpr) ast.Expr {
	operands := []operand{indexedOperand: r.describe(e.Object)}
	_, named := e.Key.(*ast.StringExpr)
	number, numbered := e.Key.(*ast.NumberExpr)
	direct := named || (numbered && number.Value == "1")
	e.Object, e.Key = r.expr(e.Object), single(r.expr(e.Key))
	if direct {
		r.site(e, operands...)
		return e
	}
	return r.operate(opIndex, e, operands, e.Object, e.Key)
}

func (r *rewriter) call(e *ast.FuncCallExpr) {
	if e.Func != nil {
		r.site(e, r.describe(e.Func))
		e.Func = r.expr(e.Func)
	} else {
		r.site(e, operand{"method", e.Method}, r.describe(e.Receiver))
		r.useConstant(e.Method)
		e.Receiver = r.expr(e.Receiver)
	}
	r.exprs(e.Args)
}

func (r *rewriter) closure(e *ast.FunctionExpr) {
	r.closures++
	outer := r.function
	r.function = &function{firstLocal: len(r.locals), constants: map[string]struct{}{}}
	parameters := slices.Clip(e.ParList.Names)
	if e.ParList.HasVargs {
		parameters = append(parameters, "arg")
	}
	r.block(e.Stmts, parameters...)
	r.function = outer
}

func (r *rewriter) concatenation(e *ast.StringConcatOpExpr) ast.Expr {
	var parts []ast.Expr
	for link, more := e, true; more; {
		parts = append(parts, link.Lhs)
		rest := link.Rhs
		if link, more = rest.(*ast.StringConcatOpExpr); !more {
			parts = append(parts, rest)
		}
	}
	operands := make([]operand, len(parts))
	for i, part := range parts {
		operands[i] = r.describe(part)
		parts[i] = single(r.expr(part))
	}
	return r.operate(opConcat, parts[len(parts)-1], operands, parts...)
}

// constructor keeps computed keys sparse, and avoids the compiler's mistakes in
// storing items by batches: at a batch's end it stores the batch again for each
// keyed field that follows, and a final call overwrites it.
func (r *rewriter) constructor(e *ast.TableExpr) ast.Expr {
	var keyed, items []*ast.Field
	computed := false
	for i, field := range e.Fields {
		if _, named := field.Key.(*ast.StringExpr); named {
			r.expr(field.Key)
		} else if field.Key != nil {
			field.Key, computed = r.operate(opFieldKey, field.Key, nil, single(r.expr(field.Key))), true
		}
		if field.Value = r.expr(field.Value); field.Key != nil || i < len(e.Fields)-1 {
			single(field.Value)
		}
		if field.Key != nil {
			keyed = append(keyed, field)
		} else {
			items = append(items, field)
		}
	}
	if limit := maxConstructorBatches * lua.FieldsPerFlush; len(items) > limit {
		panic(&syntaxError{e.Line(), "table constructor has more than " + strconv.Itoa(limit) + " items"})
	}
	var table ast.Expr = e
	if last := len(items) - 1; len(items) >= lua.FieldsPerFlush {
		e.Fields = slices.Concat(keyed, items)
		if multivalued(items[last].Value) {
			e.Fields = e.Fields[:len(e.Fields)-1]
			table = r.operate(opExtend, e, nil, e, items[last].Value)
		}
	}
	if computed {
		table = r.operate(opSettle, e, nil, table)
	}
	return table
}
