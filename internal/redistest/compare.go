package redistest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// Leeway says which parts of a reply Redis leaves unspecified. The zero value
// demands the same bytes.
type Leeway struct {
	// Unordered lets the elements of the outermost aggregate, or of a SCAN
	// reply's page, come in any order.
	Unordered bool
	// Pairs is Unordered for names that are each followed by a value.
	Pairs bool
	// Shape keeps only kinds, lengths, errors, nulls and negative integers.
	Shape bool
	// Hide applies Shape to each value that follows one of these names, and to
	// each integer at one of these zero-based positions in its aggregate.
	Hide []string
}

// Mark widens the leeway by @unordered, @pairs, @shape or @hide:a,b, and reports
// whether mark is one of those.
func (l *Leeway) Mark(mark string) bool {
	switch name, value, _ := strings.Cut(mark, ":"); name {
	case "@unordered":
		l.Unordered = true
	case "@pairs":
		l.Pairs = true
	case "@shape":
		l.Shape = true
	case "@hide":
		l.Hide = strings.Split(value, ",")
	default:
		return false
	}
	return true
}

// Render writes a reply on one line. Two replies in one protocol agree, within
// the leeway, exactly when they render the same.
//
//	+OK  -ERR text  12  "string"  nil  *nil (null array)  ,1.5 (double)  #t
//	[array]  {map}  ~[set]  >[push]  :? and $? (a hidden integer and string)
func (l Leeway) Render(reply resp.Value, version resp.Version) string {
	r := renderer{hide: l.Hide, version: version}
	if !l.Unordered && !l.Pairs || reply.Items == nil {
		return r.value(reply, l.Shape)
	}
	items := r.items(reply, l.Shape)
	if reply.Kind == resp.Array && len(items) == 2 && reply.Items[0].Kind == resp.Bulk && reply.Items[1].Items != nil {
		return enclose(reply.Kind, []string{items[0], l.Render(reply.Items[1], version)})
	}
	flatPairs := l.Pairs && len(items) > 0 && reply.Items[0].Items == nil
	if flatPairs || reply.Kind == resp.Map {
		var pairs []string
		for pair := range slices.Chunk(items, 2) {
			pairs = append(pairs, strings.Join(pair, " "))
		}
		items = pairs
	}
	slices.Sort(items)
	return enclose(reply.Kind, items)
}

type renderer struct {
	hide    []string
	version resp.Version
}

func (r renderer) value(v resp.Value, hidden bool) string {
	switch {
	case v.Items != nil:
		return enclose(v.Kind, r.items(v, hidden))
	case v.Kind == resp.Null:
		return r.null(v)
	case hidden && v.Kind != resp.Error && v.Int >= 0:
		return string(v.Kind) + "?"
	case v.Kind == resp.Integer:
		return string(v.Text)
	case v.Kind == resp.Bulk:
		return strconv.QuoteToASCII(string(v.Text))
	}
	text := string(v.Text)
	if quoted := strconv.QuoteToASCII(text); quoted[1:len(quoted)-1] != text || strings.HasSuffix(text, " ") {
		text = quoted
	}
	return string(v.Kind) + text
}

// null renders each protocol's usual null alike, and a null of the wrong
// protocol as what it is.
func (r renderer) null(v resp.Value) string {
	kind := resp.Kind(v.Raw[0])
	if (r.version == resp.V3 && kind == resp.Null) || (r.version != resp.V3 && kind == resp.Bulk) {
		return "nil"
	}
	return string(kind) + "nil"
}

func (r renderer) items(v resp.Value, hidden bool) []string {
	items := make([]string, len(v.Items))
	for i, item := range v.Items {
		byName := i%2 == 1 && v.Items[i-1].Kind == resp.Bulk && slices.Contains(r.hide, string(v.Items[i-1].Text))
		byPosition := item.Kind == resp.Integer && slices.Contains(r.hide, strconv.Itoa(i))
		items[i] = r.value(item, hidden || byName || byPosition)
	}
	return items
}

func enclose(kind resp.Kind, items []string) string {
	body := strings.Join(items, " ")
	switch kind {
	case resp.Array:
		return "[" + body + "]"
	case resp.Map:
		return "{" + body + "}"
	default:
		return string(kind) + "[" + body + "]"
	}
}
