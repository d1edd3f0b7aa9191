package differential

import (
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The files' notation is described at the top of values.txt.
//
//go:embed grammar/*.txt
var grammarFiles embed.FS

// term is a part of a rule. It appends the words that it draws.
type term func(g *Generator, words []string) []string

// rule is a few commands that belong together.
type rule struct {
	commands []template
	// weight is how often the rule is drawn, relative to others.
	weight int
	// inside and outside restrict the rule to transactions and scripts, or bar it from them.
	inside, outside bool
}

type template struct {
	words term
	check check
	pause bool
}

type grammar struct {
	values map[string]term
	rules  []rule
}

var (
	definitionPattern = regexp.MustCompile(`^<([a-z0-9-]+)> += (.*)`)
	tokenPattern      = regexp.MustCompile(`^(?:"(?:[^"\\]|\\.)*"|<[^<> ]+>|\.\.\.\d*|[][{}|]|(?:[^][{}|<" .]|\.\d)+)`)
	weightPattern     = regexp.MustCompile(`^\d+:$`)
	rangePattern      = regexp.MustCompile(`^(-?\d+)\.\.(-?\d+)$`)
)

// loadGrammar panics at a mistake, as the files are part of the program.
func loadGrammar(names []Rules) *grammar {
	gr := &grammar{values: builtInValues()}
	for _, name := range append([]Rules{"values"}, names...) {
		text, err := grammarFiles.ReadFile("grammar/" + string(name) + ".txt")
		if err != nil {
			panic(err)
		}
		for line := range strings.SplitSeq(strings.ReplaceAll(string(text), "\n  ", " "), "\n") {
			if m := definitionPattern.FindStringSubmatch(line); m != nil {
				gr.values[m[1]] = gr.parse(m[2])
			} else if line != "" && line[0] != '#' {
				gr.addRule(line)
			}
		}
	}
	return gr
}

func (gr *grammar) addRule(line string) {
	r := rule{weight: 10}
	for text := range strings.SplitSeq(line, " ; ") {
		var t template
		for text = strings.TrimSpace(text); text[0] == '@'; {
			var mark string
			mark, text, _ = strings.Cut(text, " ")
			r.mark(&t, mark)
		}
		t.words = gr.parse(text)
		r.commands = append(r.commands, t)
	}
	gr.rules = append(gr.rules, r)
}

func (r *rule) mark(t *template, mark string) {
	switch name, value, _ := strings.Cut(mark, ":"); name {
	case "@weight":
		r.weight = number(value)
	case "@inside":
		r.inside = true
	case "@outside":
		r.outside = true
	case "@pause":
		t.pause, r.outside = true, true
	case "@near":
		t.check.slack = int64(number(value))
	case "@scores":
		t.check.unsignedZero = true
	case "@any":
		t.check.errorsOnly = true
	default:
		if !t.check.Mark(mark) {
			panic("unknown mark " + mark)
		}
	}
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		panic(err)
	}
	return n
}

type parser struct {
	*grammar
	rest string
}

func (gr *grammar) parse(text string) term {
	p := parser{gr, text}
	return p.choice("")
}

// token returns the next token, or "" at the end, and whether it touches the one before.
func (p *parser) token() (token string, touches bool) {
	rest := strings.TrimLeft(p.rest, " ")
	if token = tokenPattern.FindString(rest); token == "" && rest != "" {
		panic("cannot read " + rest)
	}
	touches, p.rest = len(rest) == len(p.rest), rest[len(token):]
	return token, touches
}

// choice reads alternatives up to the token end.
func (p *parser) choice(end string) term {
	var alternatives [][]term
	var terms []term
	for weight := 1; ; {
		switch token, touches := p.token(); {
		case token == end || token == "|":
			alternatives = append(alternatives, slices.Repeat([][]term{terms}, weight)...)
			if terms, weight = nil, 1; token == end {
				return oneOf(alternatives)
			}
		case weightPattern.MatchString(token):
			weight = number(strings.TrimSuffix(token, ":"))
		case strings.HasPrefix(token, "..."):
			terms[len(terms)-1] = repeated(terms[len(terms)-1], token[3:])
		case touches && len(terms) > 0:
			terms[len(terms)-1] = glued(terms[len(terms)-1], p.term(token))
		default:
			terms = append(terms, p.term(token))
		}
	}
}

func (p *parser) term(token string) term {
	switch {
	case token == "" || token == "]" || token == "}":
		panic(fmt.Sprintf("unbalanced brackets before %q", p.rest))
	case token == "{":
		return p.choice("}")
	case token == "[":
		return oneOf([][]term{nil, {p.choice("]")}})
	case token[0] == '<':
		return p.value(token[1 : len(token)-1])
	case token[0] == '"':
		text, err := strconv.Unquote(token)
		if err != nil {
			panic(err)
		}
		token = text
	}
	return word(func(*Generator) string { return token })
}

func (p *parser) value(name string) term {
	if m := rangePattern.FindStringSubmatch(name); m != nil {
		low, high := number(m[1]), number(m[2])
		return word(func(g *Generator) string { return strconv.Itoa(low + g.random.IntN(high-low+1)) })
	}
	if text, count, isRun := strings.Cut(name, "*"); isRun {
		run := strings.Repeat(text, number(count))
		return word(func(*Generator) string { return run })
	}
	if base, _, isBound := strings.Cut(name, "#"); isBound {
		return bound(name, p.value(base))
	}
	if p.values[name] == nil {
		panic("<" + name + "> is not defined above its use")
	}
	return p.values[name]
}

func word(draw func(*Generator) string) term {
	return func(g *Generator, words []string) []string { return append(words, draw(g)) }
}

func oneOf(alternatives [][]term) term {
	return func(g *Generator, words []string) []string {
		for _, t := range alternatives[g.random.IntN(len(alternatives))] {
			words = t(g, words)
		}
		return words
	}
}

func repeated(t term, limit string) term {
	most := 3
	if limit != "" {
		most = number(limit)
	}
	return func(g *Generator, words []string) []string {
		for range 1 + g.random.IntN(most) {
			words = t(g, words)
		}
		return words
	}
}

func glued(first, second term) term {
	return word(func(g *Generator) string { return strings.Join(second(g, first(g, nil)), "") })
}

// bound draws t once for each use of a rule.
func bound(name string, t term) term {
	return func(g *Generator, words []string) []string {
		if g.bound[name] == nil {
			g.bound[name] = t(g, nil)
		}
		return append(words, g.bound[name]...)
	}
}
