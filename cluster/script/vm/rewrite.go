package vm

import (
	"slices"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

const (
	// maxSyntaxDepth bounds the recursion of the rewriter and the compiler.
	maxSyntaxDepth = 1000
	// maxCompileSteps bounds the compiler's time, about half a second: it finds
	// each constant and variable by a linear search.
	maxCompileSteps = 100_000_000
)

// rewriter prepares a syntax tree for gopher-lua's compiler. It puts operators
// in place of instructions, records the operands of each operation for error
// messages, and steers round the constructs that the compiler gets wrong.
type rewriter struct {
	chunk *chunk
	// marker starts the string constants that stand for operators until link.
	// It is random, so no source can spell it.
	marker string
	// locals are the variables in scope, innermost last.
	locals   []string
	function *function
	depth    int
	steps    int
	// closures and breaks count those seen so far.
	closures, breaks int
}

// function is the function being rewritten.
type function struct {
	firstLocal int
	constants  map[string]struct{}
}

func (r *rewriter) program(statements []ast.Stmt) []ast.Stmt {
	r.function = &function{constants: map[string]struct{}{}}
	return r.block(statements)
}

func (r *rewriter) descend(node ast.PositionHolder) {
	if r.depth++; r.depth > maxSyntaxDepth {
		panic(&syntaxError{node.Line(), "chunk has too many syntax levels"})
	}
	if r.steps > maxCompileSteps {
		panic(&syntaxError{node.Line(), "function has too many constants or variables"})
	}
}

func (r *rewriter) useConstant(text string) {
	r.function.constants[text] = struct{}{}
	r.steps += len(r.function.constants) * (1 + len(text)/256)
}

// scopeOf returns "local", "upvalue" or "global".
func (r *rewriter) scopeOf(name string) string {
	r.steps += len(r.locals)
	for i, local := range slices.Backward(r.locals) {
		switch {
		case local == name && i >= r.function.firstLocal:
			return "local"
		case local == name:
			return "upvalue"
		}
	}
	return "global"
}

// at puts a new node on the line of an old one.
func at[Node ast.PositionHolder](node Node, old ast.PositionHolder) Node {
	node.SetLine(old.Line() & lineMask)
	node.SetLastLine(old.Line() & lineMask)
	return node
}

// block rewrites statements in a scope that starts with the given variables.
func (r *rewriter) block(statements []ast.Stmt, variables ...string) []ast.Stmt {
	outer := len(r.locals)
	r.locals = append(r.locals, variables...)
	r.statements(statements)
	r.locals = r.locals[:outer]
	return statements
}

func (r *rewriter) statements(statements []ast.Stmt) {
	for i, statement := range statements {
		r.descend(statement)
		statements[i] = r.statement(statement)
		r.depth--
	}
}

func (r *rewriter) statement(statement ast.Stmt) ast.Stmt {
	switch s := statement.(type) {
	case *ast.AssignStmt:
		return r.assignment(s)
	case *ast.LocalAssignStmt:
		r.declaration(s)
	case *ast.FuncDefStmt:
		return r.assignment(definitionAsAssignment(s))
	case *ast.FuncCallStmt:
		s.Expr = r.expr(s.Expr)
	case *ast.DoBlockStmt:
		r.block(s.Stmts)
	case *ast.IfStmt:
		s.Condition = r.condition(s.Condition)
		r.block(s.Then)
		r.block(s.Else)
	case *ast.ReturnStmt:
		r.exprs(s.Exprs)
	case *ast.BreakStmt:
		r.breaks++
	case *ast.GotoStmt, *ast.LabelStmt:
		panic(&syntaxError{s.Line(), "Lua 5.1 has no goto and no labels"})
	default:
		closures, breaks := r.closures, r.breaks
		if statement = r.loop(statement); r.closures > closures && r.breaks > breaks {
			return closingUpvalues(statement)
		}
	}
	return statement
}

func (r *rewriter) declaration(s *ast.LocalAssignStmt) {
	// The parser marks "local function f" only by giving it a last line.
	if s.LastLine() != 0 {
		r.locals = append(r.locals, s.Names...)
		r.exprs(s.Exprs)
		return
	}
	s.Exprs = r.padded(r.exprs(s.Exprs), len(s.Names), s)
	if _, ok := s.Exprs[0].(*ast.FunctionExpr); ok {
		// The compiler would let "local f = function" see the new f.
		s.Exprs = append(s.Exprs, r.placeholder(opNil, s))
	}
	r.locals = append(r.locals, s.Names...)
}

// padded extends rewritten values with nils until they fill count variables.
func (r *rewriter) padded(values []ast.Expr, count int, where ast.PositionHolder) []ast.Expr {
	for len(values) < count && (len(values) == 0 || !multivalued(values[len(values)-1])) {
		values = append(values, r.placeholder(opNil, where))
	}
	return values
}

func definitionAsAssignment(s *ast.FuncDefStmt) *ast.AssignStmt {
	target := s.Name.Func
	if target == nil {
		target = at(&ast.AttrGetExpr{Object: s.Name.Receiver, Key: at(&ast.StringExpr{Value: s.Name.Method}, s)}, s)
		s.Func.ParList.Names = slices.Insert(s.Func.ParList.Names, 0, "self")
	}
	return at(&ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{s.Func}}, s)
}

// assignment evaluates all operands into temporaries before it stores any,
// unless there is one plain value. The compiler would write a local while later
// operands still need its old value, as in a, b = b, a or x = (p or q) and x;
// and x = ... would cut the stack off above x.
func (r *rewriter) assignment(s *ast.AssignStmt) ast.Stmt {
	_, logical := s.Rhs[0].(*ast.LogicalOpExpr)
	_, vararg := s.Rhs[0].(*ast.Comma3Expr)
	if len(s.Lhs) == 1 && len(s.Rhs) == 1 && !logical && !vararg {
		store := r.target(s.Lhs[0], func(operand ast.Expr) ast.Expr { return operand })
		return store(r.expr(s.Rhs[0]))
	}
	block := at(&ast.DoBlockStmt{}, s)
	temporaries := 0
	declare := func(count int, values ...ast.Expr) []ast.Expr {
		declaration := at(&ast.LocalAssignStmt{Exprs: values}, s)
		var variables []ast.Expr
		for range count {
			temporaries++
			name := "(" + strconv.Itoa(temporaries) + ")"
			declaration.Names = append(declaration.Names, name)
			variables = append(variables, at(&ast.IdentExpr{Value: name}, s))
		}
		block.Stmts = append(block.Stmts, declaration)
		return variables
	}
	r.steps += len(s.Lhs) * len(s.Lhs)
	stores := make([]func(ast.Expr) ast.Stmt, len(s.Lhs))
	for i, target := range s.Lhs {
		stores[i] = r.target(target, func(operand ast.Expr) ast.Expr { return declare(1, operand)[0] })
	}
	values := declare(len(s.Lhs), r.padded(r.exprs(s.Rhs), len(s.Lhs), s)...)
	for i, store := range slices.Backward(stores) {
		block.Stmts = append(block.Stmts, store(values[i]))
	}
	return block
}

// target rewrites the left side of an assignment, passing its operands through
// hold, and returns a function that builds the statement which stores a value.
func (r *rewriter) target(target ast.Expr, hold func(ast.Expr) ast.Expr) func(ast.Expr) ast.Stmt {
	var op operator
	var operands []operand
	var args []ast.Expr
	switch t := target.(type) {
	case *ast.AttrGetExpr:
		op, operands = opStore, []operand{indexedOperand: r.describe(t.Object)}
		args = []ast.Expr{hold(r.expr(t.Object)), hold(r.expr(t.Key))}
	case *ast.IdentExpr:
		if r.scopeOf(t.Value) != "global" {
			return func(value ast.Expr) ast.Stmt {
				// The compiler would run "parameter = (f())" on top of the locals.
				if call, ok := value.(*ast.FuncCallExpr); ok {
					call.AdjustRet = false
				}
				return at(&ast.AssignStmt{Lhs: []ast.Expr{t}, Rhs: []ast.Expr{value}}, t)
			}
		}
		op, args = opSetGlobal, []ast.Expr{r.expr(at(&ast.StringExpr{Value: t.Value}, t))}
	}
	return func(value ast.Expr) ast.Stmt {
		call := r.operate(op, target, operands, append(args, single(value))...)
		return at(&ast.FuncCallStmt{Expr: call}, target)
	}
}

func (r *rewriter) loop(statement ast.Stmt) ast.Stmt {
	switch s := statement.(type) {
	case *ast.WhileStmt:
		s.Condition = r.condition(s.Condition)
		if opensWithLiteral(s.Condition) {
			zero := at(&ast.NumberExpr{Value: "0"}, s)
			always := at(&ast.RelationalOpExpr{Operator: "==", Lhs: zero, Rhs: zero}, s)
			s.Condition = at(&ast.LogicalOpExpr{Operator: "and", Lhs: always, Rhs: s.Condition}, s)
		}
		r.block(s.Stmts)
	case *ast.RepeatStmt:
		outer := len(r.locals)
		r.statements(s.Stmts)
		s.Stmts = withLanding(s.Stmts, s)
		s.Condition = r.condition(s.Condition)
		r.locals = r.locals[:outer]
	case *ast.NumberForStmt:
		s.Init, s.Limit, s.Step = r.bound(s.Init, "initial value"), r.bound(s.Limit, "limit"), r.bound(s.Step, "step")
		r.block(s.Stmts, s.Name)
	case *ast.GenericForStmt:
		r.exprs(s.Exprs)
		s.Stmts = withLanding(r.block(s.Stmts, s.Names...), s)
		return r.hoistIterator(s)
	}
	return statement
}

// withLanding starts a loop's body with an instruction that does nothing. The
// compiler sends a backward jump astray if it lands on another jump.
func withLanding(body []ast.Stmt, loop ast.Stmt) []ast.Stmt {
	idle := at(&ast.LocalAssignStmt{Names: []string{"(landing)"}, Exprs: []ast.Expr{at(&ast.FalseExpr{}, loop)}}, loop)
	return slices.Insert(body, 0, ast.Stmt(at(&ast.DoBlockStmt{Stmts: []ast.Stmt{idle}}, loop)))
}

// opensWithLiteral reports whether a condition may compile to no instruction or
// start with a jump, and so give its loop nothing to land on.
func opensWithLiteral(condition ast.Expr) bool {
	switch e := condition.(type) {
	case *ast.LogicalOpExpr:
		return opensWithLiteral(e.Lhs)
	case *ast.UnaryNotOpExpr:
		return opensWithLiteral(e.Expr)
	}
	_, literal := condition.(ast.ConstExpr)
	return literal
}

func (r *rewriter) bound(e ast.Expr, role string) ast.Expr {
	switch e.(type) {
	case nil:
		return nil
	case *ast.NumberExpr, *ast.UnaryLenOpExpr:
		return r.expr(e)
	}
	return r.operate(opForNumber, e, nil, r.expr(e), r.expr(at(&ast.StringExpr{Value: role}, e)))
}

// hoistIterator evaluates a loop's three values before the loop. The compiler
// loses some of them unless they come from one call of a named function.
func (r *rewriter) hoistIterator(s *ast.GenericForStmt) ast.Stmt {
	if call, ok := s.Exprs[0].(*ast.FuncCallExpr); ok && len(s.Exprs) == 1 && !call.AdjustRet {
		if _, named := call.Func.(*ast.IdentExpr); named {
			return s
		}
	}
	names := []string{"(iterator)", "(state)", "(control)"}
	declaration := at(&ast.LocalAssignStmt{Names: names, Exprs: r.padded(s.Exprs, len(names), s)}, s)
	s.Exprs = nil
	for _, name := range names {
		s.Exprs = append(s.Exprs, at(&ast.IdentExpr{Value: name}, s))
	}
	return at(&ast.DoBlockStmt{Stmts: []ast.Stmt{declaration, s}}, s)
}

// closingUpvalues wraps a loop in a block that closes upvalues when it ends,
// which a break out of an inner block fails to do. The block's own variable is
// captured by a function that is never made.
func closingUpvalues(loop ast.Stmt) ast.Stmt {
	const name = "(captured)"
	variable := []ast.Expr{at(&ast.IdentExpr{Value: name}, loop)}
	capture := at(&ast.FunctionExpr{ParList: &ast.ParList{}, Stmts: []ast.Stmt{at(&ast.ReturnStmt{Exprs: variable}, loop)}}, loop)
	return at(&ast.DoBlockStmt{Stmts: []ast.Stmt{
		at(&ast.LocalAssignStmt{Names: []string{name}, Exprs: []ast.Expr{at(&ast.FalseExpr{}, loop)}}, loop),
		at(&ast.IfStmt{Condition: variable[0], Then: []ast.Stmt{at(&ast.ReturnStmt{Exprs: []ast.Expr{capture}}, loop)}}, loop),
		loop,
	}}, loop)
}
