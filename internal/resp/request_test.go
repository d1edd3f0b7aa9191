package resp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// parseAll feeds input to a parser step bytes at a time.
func parseAll(input string, step int, limits Limits) (requests []string, err error) {
	p, data := Parser{Limits: limits}, []byte(input)
	for start, end := 0, 0; end < len(data); {
		end = min(end+step, len(data))
		for {
			args, size, err := p.Next(data[start:end], nil)
			if err != nil {
				return requests, err
			}
			if size == 0 {
				break
			}
			start += size
			if len(args) > 0 {
				requests = append(requests, fmt.Sprintf("%q", args))
			}
		}
	}
	return requests, nil
}

func TestRequestsParseHoweverTheyAreCut(t *testing.T) {
	long := strings.Repeat("x", 300)
	input := "*2\r\n$3\r\nGET\r\n$0\r\n\r\n*0\r\n*-1\r\n\r\nPING\n" +
		"set  \"a b\\x41\\n\" 'it\\'s' k\"\"\r\n*2\r\n$12\r\nhello\r\nworld\r\n$300\r\n" + long + "\r\n"
	want := []string{`["GET" ""]`, `["PING"]`, `["set" "a bA\n" "it's" "k"]`, `["hello\r\nworld" "` + long + `"]`}
	for step := 1; step <= len(input); step++ {
		if got, err := parseAll(input, step, UserLimits()); err != nil || !slices.Equal(got, want) {
			t.Fatalf("in steps of %d: %v, %v", step, got, err)
		}
	}
}

func TestBadRequestsNameTheirFault(t *testing.T) {
	small := Limits{Arguments: 5, ArgumentBytes: 10, RequestBytes: 30}
	for _, c := range []struct {
		input, want string
		limits      Limits
	}{
		{"*1\r\n$9223372036854775807\r\n", "invalid bulk length", UserLimits()},
		{"*1\r\n$-2\r\n", "invalid bulk length", UserLimits()},
		{"*1\r\n$536870913\r\n", "invalid bulk length", UserLimits()},
		{"*3000000000\r\n", "invalid multibulk length", UserLimits()},
		{"*x\r\n", "invalid multibulk length", UserLimits()},
		{"*1\r\nfoo\r\n", "expected '$', got 'f'", UserLimits()},
		{"*1\r\n$1\r\nabc\r\n", "invalid CRLF in request", UserLimits()},
		{"set \"a\r\n", "unbalanced quotes in request", UserLimits()},
		{"set \"a\"b\r\n", "unbalanced quotes in request", UserLimits()},
		{strings.Repeat("a", 70000), "too big inline request", UserLimits()},
		{"*" + strings.Repeat("1", 70000), "too big mbulk count string", UserLimits()},
		{"*1\r\n$" + strings.Repeat("1", 70000), "too big bulk count string", UserLimits()},
		{"*11\r\n", "unauthenticated multibulk length", GuestLimits()},
		{"*1\r\n$16385\r\n", "unauthenticated bulk length", GuestLimits()},
		{"*2\r\n$10\r\n0123456789\r\n$10\r\n", "request is larger than 30 bytes", small},
	} {
		if _, err := parseAll(c.input, 1000, c.limits); err == nil || err.Error() != "Protocol error: "+c.want {
			t.Errorf("%.30q: got %v, want %s", c.input, err, c.want)
		}
	}
}

func FuzzCutsDoNotChangeRequests(f *testing.F) {
	f.Add("*2\r\n$3\r\nGET\r\n$1\r\nk\r\nPING 'a'\r\n", 3)
	f.Fuzz(func(t *testing.T, input string, step int) {
		whole, wholeErr := parseAll(input, len(input), GuestLimits())
		cut, cutErr := parseAll(input, max(1, step%16), GuestLimits())
		if !slices.Equal(whole, cut) || (wholeErr == nil) != (cutErr == nil) {
			t.Errorf("whole: %v, %v; cut: %v, %v", whole, wholeErr, cut, cutErr)
		}
	})
}

func FuzzRequestsKeepTheirLimitsAndTheirBytes(f *testing.F) {
	f.Add([]byte("*2\r\n$3\r\nGET\r\n$10\r\n0123456789\r\n"))
	f.Add([]byte("set \"a\\x00\" 'b'\n"))
	limits := Limits{Arguments: 20, ArgumentBytes: 150, RequestBytes: 400}
	f.Fuzz(func(t *testing.T, input []byte) {
		before := string(input)
		args, size, err := (&Parser{Limits: limits}).Next(input, nil)
		if string(input) != before || size > len(input) || (size == 0 || err != nil) && len(args) > 0 {
			t.Fatalf("%q, size %d, %v; the input is now %q", args, size, err, input)
		}
		if len(args) == 0 || input[0] != '*' {
			return
		}
		var w Writer
		w.Array(len(args))
		for _, arg := range args {
			w.Bulk(arg)
		}
		tooLong := slices.ContainsFunc(args, func(arg []byte) bool { return len(arg) > limits.ArgumentBytes })
		if string(w.Buf) != before[:size] || len(args) > limits.Arguments || tooLong || size > limits.RequestBytes+2 {
			t.Fatalf("took %q for %q", input[:size], args)
		}
	})
}
