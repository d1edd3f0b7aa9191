package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/internal/redistest"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

const (
	// roundCommands is enough for values to grow large, and few enough to read.
	roundCommands   = 2000
	longestPipeline = 200
	pause           = 3 * time.Millisecond
)

// Server is a connection, which gives a reply to each command of a pipeline.
type Server func(pipeline []Command) []resp.Value

// Comparison sends the same commands to two servers, which it empties first.
type Comparison struct {
	Generator       *Generator
	Subject, Oracle Server
	// Version is the protocol that both connections speak.
	Version resp.Version
	// Sent counts the commands that both have answered alike.
	Sent int

	history []Command
	// queued has the checks of the commands since MULTI.
	queued []check
}

// Round sends the commands of one seed and then compares all data. Its error
// describes the first difference.
func (c *Comparison) Round(seed uint64) error {
	g := c.Generator
	g.Seed(seed)
	c.history = c.history[:0]
	pipeline := []Command{plain("SELECT", "0"), plain("FLUSHALL")}
	for len(c.history) < roundCommands {
		for length := 1 + g.random.IntN(longestPipeline); len(pipeline) < length; {
			pipeline = append(pipeline, g.Next()...)
		}
		if _, err := c.send(pipeline...); err != nil {
			return err
		}
		pipeline = pipeline[:0]
	}
	for _, db := range []string{"0", "1"} {
		if err := c.compareData(db); err != nil {
			return err
		}
	}
	return nil
}

// send returns the oracle's replies, if the subject's agree.
func (c *Comparison) send(commands ...Command) (replies []resp.Value, err error) {
	for len(commands) > 0 {
		end := 1 + slices.IndexFunc(commands, func(c Command) bool { return c.pause })
		if end == 0 {
			end = len(commands)
		}
		got, want := c.Subject(commands[:end]), c.Oracle(commands[:end])
		for i, command := range commands[:end] {
			if !c.checkFor(command, want[i]).accepts(got[i], want[i], c.Version) {
				return nil, c.describe(command, got[i], want[i])
			}
			c.history = append(c.history, command)
			c.Sent++
		}
		if commands[end-1].pause {
			time.Sleep(pause)
		}
		commands, replies = commands[end:], append(replies, want...)
	}
	return replies, nil
}

// checkFor moves the checks of queued commands to their EXEC.
func (c *Comparison) checkFor(command Command, reply resp.Value) check {
	switch {
	case command.is("multi"):
		c.queued = nil
	case command.is("exec"):
		return check{parts: c.queued}
	case string(reply.Raw) == "+QUEUED\r\n":
		c.queued = append(c.queued, command.check)
		return check{}
	}
	return command.check
}

func (c *Comparison) compareData(db string) error {
	unordered := check{Leeway: redistest.Leeway{Unordered: true}}
	replies, err := c.send(plain("SELECT", db), Command{Args: []string{"KEYS", "*"}, check: unordered})
	if err != nil {
		return err
	}
	var keys []string
	var types, contents []Command
	for _, key := range replies[1].Items {
		keys, types = append(keys, string(key.Text)), append(types, plain("TYPE", string(key.Text)))
	}
	if replies, err = c.send(types...); err != nil {
		return err
	}
	for i, key := range keys {
		expiry := Command{Args: []string{"EXPIRETIME", key}, check: check{slack: 100}}
		contents = append(contents, expiry, show(key, string(replies[i].Text)))
	}
	if _, err = c.send(contents...); err != nil {
		return err
	}
	slices.Sort(keys)
	if scanned := scan(c.Subject); !slices.Equal(scanned, keys) {
		return fmt.Errorf("SCAN of database %s gave %q, and KEYS %q", db, scanned, keys)
	}
	return nil
}

// show returns the command that reads all of a key.
func show(key, typeName string) Command {
	var c Command
	switch {
	case strings.HasPrefix(key, "sketch"):
		return plain("PFCOUNT", key) // Redis caches the count in the string.
	case typeName == "list":
		c.Args = []string{"LRANGE", key, "0", "-1"}
	case typeName == "zset":
		c.Args, c.check.unsignedZero = []string{"ZRANGE", key, "0", "-1", "WITHSCORES"}, true
	case typeName == "set":
		c.Args, c.check.Unordered = []string{"SMEMBERS", key}, true
	case typeName == "hash":
		c.Args, c.check.Pairs = []string{"HGETALL", key}, true
	case typeName == "stream":
		c.Args = []string{"XRANGE", key, "-", "+"}
	default:
		c.Args = []string{"GET", key}
	}
	return c
}

func scan(s Server) (keys []string) {
	for cursor := "0"; ; {
		page := s([]Command{plain("SCAN", cursor, "COUNT", "7")})[0].Items
		for _, key := range page[1].Items {
			keys = append(keys, string(key.Text))
		}
		if cursor = string(page[0].Text); cursor == "0" {
			slices.Sort(keys)
			return keys
		}
	}
}

// describe shows a difference after the commands that most likely led to it.
func (c *Comparison) describe(command Command, got, want resp.Value) error {
	const shown = 8
	keys := c.Generator.keysOf(command)
	var before []string
	for _, earlier := range slices.Backward(c.history) {
		if len(keys) == 0 || slices.ContainsFunc(earlier.Args, func(arg string) bool { return slices.Contains(keys, arg) }) {
			if before = append(before, "     "+earlier.String()); len(before) == shown {
				break
			}
		}
	}
	slices.Reverse(before)
	gotText, wantText := command.check.Render(got, c.Version), command.check.Render(want, c.Version)
	same := 0
	for same < min(len(gotText), len(wantText)) && gotText[same] == wantText[same] {
		same++
	}
	from := max(0, same-150)
	return fmt.Errorf("command %d differs:\n%s\n  -> %s\n got %.400s\nwant %.400s",
		len(c.history), strings.Join(before, "\n"), command, gotText[from:], wantText[from:])
}

// String returns the command as a transcript has it, cut if it is long.
func (c Command) String() string {
	words := make([]string, len(c.Args))
	for i, arg := range c.Args {
		if words[i] = strconv.QuoteToASCII(arg); arg != "" && len(words[i]) == len(arg)+2 && !strings.Contains(arg, " ") {
			words[i] = arg
		}
		if len(words[i]) > 48 {
			words[i] = fmt.Sprintf("%.20s(%d bytes)", words[i], len(arg))
		}
	}
	return fmt.Sprintf("%.400s", strings.Join(words, " "))
}
