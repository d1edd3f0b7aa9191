package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

func parseInline(data []byte, args [][]byte) ([][]byte, int, error) {
	end := bytes.IndexByte(data[:min(len(data), maxLineBytes)], '\n')
	if end < 0 {
		if len(data) >= maxLineBytes {
			return args, 0, ProtocolError("too big inline request")
		}
		return args, 0, nil
	}
	all, ok := SplitWords(data[:end], args)
	if !ok {
		return args, 0, ProtocolError("unbalanced quotes in request")
	}
	return all, end + 1, nil
}

const spaces = " \t\r\n\v\f"

// SplitWords appends the words of line to words, quoted as in redis-cli and
// redis.conf. It fails on a quote that is left open or that text follows.
func SplitWords(line []byte, words [][]byte) ([][]byte, bool) {
	for {
		line = bytes.TrimLeft(line, spaces)
		if len(line) == 0 {
			return words, true
		}
		end := bytes.IndexAny(line, spaces+`"'`)
		if end < 0 {
			end = len(line)
		}
		word := line[:end:end]
		line = line[end:]
		if len(line) > 0 && !isSpace(line[0]) {
			var closed bool
			if word, line, closed = appendQuoted(word, line); !closed || (len(line) > 0 && !isSpace(line[0])) {
				return nil, false
			}
		}
		words = append(words, word)
	}
}

func isSpace(c byte) bool { return strings.IndexByte(spaces, c) >= 0 }

func appendQuoted(word, line []byte) (longer, rest []byte, closed bool) {
	quote := line[0]
	for line = line[1:]; len(line) > 0; {
		c, size := line[0], 1
		switch {
		case c == quote:
			return word, line[1:], true
		case c != '\\' || len(line) == 1:
		case quote == '"':
			c, size = unescape(line)
		case line[1] == '\'':
			c, size = '\'', 2
		}
		word, line = append(word, c), line[size:]
	}
	return nil, nil, false
}

func unescape(text []byte) (c byte, size int) {
	if text[1] == 'x' && len(text) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
