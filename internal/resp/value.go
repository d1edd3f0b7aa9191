package resp

import (
	"bytes"
	"errors"
)

// Kind is the type of a reply, named by its first byte.
type Kind byte

// The kinds of reply.
const (
	Simple    Kind = '+'
	Error     Kind = '-'
	Integer   Kind = ':'
	Bulk      Kind = '$'
	Array     Kind = '*'
	Null      Kind = '_'
	Double    Kind = ','
	Boolean   Kind = '#'
	BigNumber Kind = '('
	Verbatim  Kind = '='
	Map       Kind = '%'
	Set       Kind = '~'
	Push      Kind = '>'
)

// Value is a decoded reply. Its slices alias the input.
type Value struct {
	// Kind is Null for RESP2's null string and null array too.
	Kind Kind
	// Text is the content of every kind that is not an aggregate.
	Text []byte
	// Int is the value of an Integer.
	Int int64
	// Items are an aggregate's elements; a Map's keys and values alternate.
	Items []Value
	// Raw is the whole reply as it was encoded.
	Raw []byte
}

// Errors of ParseValue.
var (
	ErrIncomplete     = errors.New("incomplete reply")
	ErrMalformedReply = errors.New("malformed reply")
)

// maxReplyDepth bounds recursion. It sits above what a script can nest.
const maxReplyDepth = 10_000

// ParseValue decodes the reply at the start of data, which took len(Raw) bytes.
func ParseValue(data []byte) (Value, error) { return parseValue(data, maxReplyDepth) }

func parseValue(data []byte, depthLeft int) (Value, error) {
	lineEnd := bytes.Index(data, []byte("\r\n"))
	if lineEnd < 0 {
		return Value{}, ErrIncomplete
	}
	if lineEnd == 0 || depthLeft == 0 {
		return Value{}, ErrMalformedReply
	}
	v := Value{Kind: Kind(data[0]), Text: data[1:lineEnd], Raw: data[:lineEnd+2]}
	switch v.Kind {
	case Simple, Error, Null, Double, Boolean, BigNumber:
		return v, nil
	case Integer, Bulk, Verbatim, Array, Map, Set, Push:
	default:
		return Value{}, ErrMalformedReply
	}
	n, ok := ParseInt(v.Text)
	switch {
	case !ok || (n < -1 && v.Kind != Integer):
		return Value{}, ErrMalformedReply
	case v.Kind == Integer:
		v.Int = n
		return v, nil
	case n == -1:
		return Value{Kind: Null, Raw: v.Raw}, nil
	case n > int64(len(data)):
		return Value{}, ErrIncomplete
	case v.Kind == Bulk || v.Kind == Verbatim:
		end := len(v.Raw) + int(n)
		if end+2 > len(data) {
			return Value{}, ErrIncomplete
		}
		return Value{Kind: v.Kind, Text: data[len(v.Raw):end], Raw: data[:end+2]}, nil
	case v.Kind == Map:
		n *= 2
	}
	return parseItems(v.Kind, data, len(v.Raw), int(n), depthLeft-1)
}

func parseItems(kind Kind, data []byte, offset, count, depthLeft int) (Value, error) {
	items := make([]Value, 0, min(count, 1024))
	for range count {
		item, err := parseValue(data[offset:], depthLeft)
		if err != nil {
			return Value{}, err
		}
		items = append(items, item)
		offset += len(item.Raw)
	}
	return Value{Kind: kind, Items: items, Raw: data[:offset]}, nil
}
