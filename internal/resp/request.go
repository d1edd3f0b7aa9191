package resp

import (
	"bytes"
	"fmt"
)

// Limits bound one request, so that no length from the wire is taken on trust.
type Limits struct {
	Arguments     int
	ArgumentBytes int
	RequestBytes  int
	// Guest words errors for a client that has not authenticated.
	Guest bool
}

// UserLimits returns the limits for an authenticated client.
func UserLimits() Limits {
	return Limits{Arguments: 16 << 20, ArgumentBytes: 512 << 20, RequestBytes: 1000 << 20}
}

// GuestLimits returns the limits before AUTH, which leave room for HELLO.
func GuestLimits() Limits {
	return Limits{Arguments: 10, ArgumentBytes: 16 << 10, RequestBytes: 256 << 10, Guest: true}
}

// maxLineBytes bounds an inline command and the line that holds a length.
const maxLineBytes = 64 << 10

// ProtocolError reports input after which a connection cannot go on.
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

// Parser reads requests. It resumes where incomplete input ended, so a request
// that arrives in many pieces costs time in proportion to its size.
type Parser struct {
	Limits Limits
	// checked bytes of the pending request are whole arguments; left are to come.
	checked, left int
}

// Next parses the request at the start of data, appends its arguments to args
// and returns its size. Arguments may alias data. A size of zero means that
// the request is incomplete: call again with the same bytes and more. An empty
// request has a size and no arguments.
func (p *Parser) Next(data []byte, args [][]byte) ([][]byte, int, error) {
	if len(data) == 0 {
		return args, 0, nil
	}
	if data[0] != '*' {
		return parseInline(data, args)
	}
	if p.checked > 0 {
		if _, size, err := p.arguments(data, p.checked, p.left, nil, false); size == 0 {
			return args, 0, err
		}
	}
	count, offset, ok := readLength(data, 0)
	switch {
	case offset == 0 && len(data) > maxLineBytes:
		return args, 0, ProtocolError("too big mbulk count string")
	case offset == 0:
		return args, 0, nil
	case !ok || count > int64(p.Limits.Arguments):
		return args, 0, p.badLength("multibulk", ok)
	}
	all, size, err := p.arguments(data, offset, int(count), args, true)
	if size == 0 {
		return args, 0, err
	}
	return all, size, nil
}

func (p *Parser) arguments(data []byte, offset, left int, args [][]byte, keep bool) ([][]byte, int, error) {
	for ; left > 0; left-- {
		p.checked, p.left = offset, left
		if offset == len(data) {
			return nil, 0, nil
		}
		if data[offset] != '$' {
			return nil, 0, ProtocolError(fmt.Sprintf("expected '$', got '%c'", data[offset]))
		}
		size, start, ok := readLength(data, offset)
		switch {
		case start == 0 && len(data)-offset > maxLineBytes:
			return nil, 0, ProtocolError("too big bulk count string")
		case start == 0:
			return nil, 0, nil
		case !ok || size < 0 || size > int64(p.Limits.ArgumentBytes):
			return nil, 0, p.badLength("bulk", ok && size >= 0)
		}
		end := start + int(size)
		if end > p.Limits.RequestBytes {
			return nil, 0, ProtocolError(fmt.Sprintf("request is larger than %d bytes", p.Limits.RequestBytes))
		}
		if end+2 > len(data) {
			return nil, 0, nil
		}
		if data[end] != '\r' || data[end+1] != '\n' {
			return nil, 0, ProtocolError("invalid CRLF in request")
		}
		if keep {
			args = append(args, data[start:end:end])
		}
		offset = end + 2
	}
	p.checked = 0
	return args, offset, nil
}

func (p *Parser) badLength(what string, tooLarge bool) error {
	if tooLarge && p.Limits.Guest {
		return ProtocolError("unauthenticated " + what + " length")
	}
	return ProtocolError("invalid " + what + " length")
}

// readLength reads the number after the type byte at offset. next is where the
// following line starts, or zero if this line is incomplete.
func readLength(data []byte, offset int) (n int64, next int, ok bool) {
	line := data[offset+1:]
	if len(line) >= 4 && line[0]-'1' < 9 {
		n = int64(line[0] - '0')
		if line[1] == '\r' && line[2] == '\n' {
			return n, offset + 4, true
		}
		if line[1]-'0' < 10 && line[2] == '\r' && line[3] == '\n' {
			return n*10 + int64(line[1]-'0'), offset + 5, true
		}
	}
	end := bytes.IndexByte(line[:min(len(line), maxLineBytes)], '\r')
	if end < 0 || end+1 == len(line) {
		return 0, 0, false
	}
	n, ok = ParseInt(line[:end])
	return n, offset + 1 + end + 2, ok && line[end+1] == '\n'
}
