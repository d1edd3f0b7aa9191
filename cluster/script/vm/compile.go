package vm

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

const (
	// MaxSourceBytes and maxTokens bound the memory of the parser, which takes
	// some hundred bytes for each token that is waiting for its partner.
	MaxSourceBytes = 16 << 20
	maxTokens      = 250_000
	// maxInstructions is the reach of a jump, which the compiler does not check.
	maxInstructions = 1<<17 - 1
	// interpreterChunkName stands in gopher-lua's messages, which reword replaces.
	interpreterChunkName = "chunk"
)

// Program is compiled Lua. It is immutable, and all Machines may share it.
type Program struct{ main *lua.FunctionProto }

// Closure returns the program as a function whose globals are env.
func (p *Program) Closure(env *lua.LTable) *lua.LFunction {
	return &lua.LFunction{Env: env, Proto: p.main}
}

// syntaxError is what the stages of Compile fail with.
type syntaxError struct {
	line    int
	problem string
}

func (e *syntaxError) Error() string { return fmt.Sprintf("%d: %s", e.line&lineMask, e.problem) }

// Compile compiles source. The name follows Lua's convention: after @ or = it
// appears in errors as it is, and otherwise it is taken for the source's text.
func Compile(source, name string) (*Program, error) {
	info := &chunk{name: name, shortName: shorten(name), sites: [][]operand{nil}}
	main, err := compile(source, info)
	var parseError *parse.Error
	var compileError *lua.CompileError
	switch {
	case err == nil:
		return &Program{main}, nil
	case errors.As(err, &parseError):
		err = describeParseError(parseError, source)
	case errors.As(err, &compileError):
		err = &syntaxError{compileError.Line, compileError.Message}
	}
	return nil, fmt.Errorf("%s:%w", info.shortName, err)
}

func compile(source string, info *chunk) (main *lua.FunctionProto, err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *syntaxError:
			err = cause
		default:
			err = &syntaxError{1, fmt.Sprint("cannot be compiled: ", cause)}
		}
	}()
	if err := checkSize(source); err != nil {
		return nil, err
	}
	statements, err := parse.Parse(strings.NewReader(source), interpreterChunkName)
	if err != nil {
		return nil, err
	}
	r := rewriter{chunk: info, marker: rand.Text()}
	if main, err = lua.Compile(r.program(statements), interpreterChunkName); err != nil {
		return nil, err
	}
	// Or each run would build a table of arguments that nothing can read.
	main.IsVarArg &^= lua.VarArgNeedsArg
	r.link(main)
	return main, nil
}

func checkSize(source string) error {
	if len(source) > MaxSourceBytes {
		return &syntaxError{1, fmt.Sprintf("source is longer than %d bytes", MaxSourceBytes)}
	}
	if len(source) <= maxTokens {
		return nil
	}
	scanner, lexer := parse.NewScanner(strings.NewReader(source), interpreterChunkName), &parse.Lexer{}
	for range maxTokens + 1 {
		if token, err := scanner.Scan(lexer); err != nil || token.Type == parse.EOF {
			return err
		}
	}
	return &syntaxError{scanner.Pos.Line, fmt.Sprintf("source has more than %d tokens", maxTokens)}
}

func describeParseError(e *parse.Error, source string) error {
	line, near := e.Pos.Line, e.Token[:min(len(e.Token), 80)]
	if line == parse.EOF {
		line, near = 1+strings.Count(source, "\n"), "<eof>"
	}
	problem := strings.NewReplacer(
		"parse error", "syntax error",
		"Invalid token", "unexpected symbol",
		"unterminated string", "unfinished string",
		"unterminated multiline string", "unfinished long string",
		"invalid multiline comment", "unfinished long comment",
	).Replace(e.Message)
	return &syntaxError{line, fmt.Sprintf("%s near '%s'", problem, near)}
}

func shorten(name string) string {
	const maxName, maxText = 59, 43
	if strings.HasPrefix(name, "@") || strings.HasPrefix(name, "=") {
		return name[1:min(len(name), 1+maxName)]
	}
	text := name[:min(len(name), maxText)]
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		text = text[:end]
	}
	if len(text) < len(name) {
		text += "..."
	}
	return `[string "` + text + `"]`
}

// link replaces the placeholders among a function's constants with operators.
func (r *rewriter) link(proto *lua.FunctionProto) {
	if len(proto.Code) > maxInstructions {
		panic(&syntaxError{proto.LineDefined, "function is too long"})
	}
	for i, constant := range proto.Constants {
		if text, ok := constant.(lua.LString); ok {
			if name, ok := strings.CutPrefix(string(text), r.marker); ok {
				proto.Constants[i] = operators[operator(name)]
			}
		}
	}
	proto.Constants = append(proto.Constants, r.chunk)
	for i, instruction := range proto.Code {
		proto.Code[i] = shrinkNewTable(instruction)
	}
	for _, inner := range proto.FunctionPrototypes {
		r.link(inner)
	}
}

// shrinkNewTable gives {} small size hints. With none, its first field and
// first item allocate room for 32 each, some 2 KiB.
func shrinkNewTable(instruction uint32) uint32 {
	const opcodeShift, fieldsShift, operandMask = 26, 9, 0x1ff
	if int(instruction>>opcodeShift) != lua.OP_NEWTABLE {
		return instruction
	}
	if instruction&operandMask == 0 {
		instruction |= 2
	}
	if instruction>>fieldsShift&operandMask == 0 {
		instruction |= 1 << fieldsShift
	}
	return instruction
}
