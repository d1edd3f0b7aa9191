// Package transcript records a real server's replies to a list of commands,
// and replays the commands against another implementation.
//
// An author writes the commands, quoted as for redis-cli. Recording adds the
// first line and the indented ones: the reply in RESP2, as redistest renders
// it, and the reply in RESP3 where it differs.
//
//	# Recorded from Redis 7.4.7
//	HSET user name "Ada L"
//	  1
//	@pairs HGETALL user
//	  ["name" "Ada L"]
//	  resp3 {"name" "Ada L"}
//
// In an argument, {ab*3} stands for ababab. These marks may precede a command:
//
//	@unordered    the elements may come in any order
//	@pairs        likewise, for names that are each followed by a value
//	@shape        only kinds and lengths are fixed
//	@hide:idle,2  @shape for the values of these names and integers at these positions
//	@repeat:200   run it with {i} from 1 to 200, and keep the last reply
//	@differs      Flotilla differs on purpose: the author writes the reply
//	@unsent       @differs for a command that would exhaust the real server
//
// These stand on a line of their own:
//
//	@sleep:50     50 milliseconds pass
//	@events       from here on, keyspace notifications are compared too
package transcript

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/internal/redistest"
)

const (
	headerPrefix = "# Recorded from "
	indent       = "  "
	resp3Prefix  = "resp3 "
	eventsPrefix = "events "
)

// File is a parsed transcript.
type File struct {
	path   string
	server string
	steps  []step
}

// step is a line that an author wrote, with what was recorded for it.
type step struct {
	line        int
	text        string
	args        []string
	leeway      redistest.Leeway
	repeat      int
	differs     bool
	unsent      bool
	sleep       time.Duration
	watchEvents bool

	resp2, resp3, events string
}

func parse(path, text string) (*File, error) {
	f := &File{path: path}
	watchEvents := false
	for i, line := range strings.Split(strings.TrimRight(text, "\n"), "\n") {
		var err error
		switch {
		case i == 0 && strings.HasPrefix(line, headerPrefix):
			f.server = line[len(headerPrefix):]
		case strings.HasPrefix(line, indent) && strings.TrimSpace(line) != "":
			err = f.addRecorded(line[len(indent):])
		default:
			s := step{line: i + 1, text: line, watchEvents: watchEvents}
			err = s.parse()
			watchEvents = s.watchEvents
			f.steps = append(f.steps, s)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
	}
	return f, nil
}

func (f *File) addRecorded(line string) error {
	if len(f.steps) == 0 || f.steps[len(f.steps)-1].args == nil {
		return errors.New("an indented line must follow a command")
	}
	s := &f.steps[len(f.steps)-1]
	switch {
	case s.resp2 == "":
		s.resp2, s.resp3 = line, line
	case strings.HasPrefix(line, resp3Prefix):
		s.resp3 = line[len(resp3Prefix):]
	case strings.HasPrefix(line, eventsPrefix):
		s.events = line[len(eventsPrefix):]
	default:
		return errors.New("a second reply to one command")
	}
	return nil
}

func (s *step) parse() error {
	if strings.HasPrefix(s.text, "#") {
		return nil
	}
	words, err := split(s.text)
	for ; err == nil && len(words) > 0 && strings.HasPrefix(words[0], "@"); words = words[1:] {
		err = s.mark(words[0])
	}
	if len(words) > 0 {
		s.args = words
	}
	return err
}

func (s *step) mark(word string) (err error) {
	switch name, value, _ := strings.Cut(word, ":"); name {
	case "@repeat":
		s.repeat, err = strconv.Atoi(value)
	case "@differs":
		s.differs = true
	case "@unsent":
		s.differs, s.unsent = true, true
	case "@sleep":
		s.sleep, err = time.ParseDuration(value + "ms")
	case "@events":
		s.watchEvents = true
	default:
		if !s.leeway.Mark(word) {
			err = fmt.Errorf("unknown mark %s", name)
		}
	}
	return err
}

var (
	wordPattern = regexp.MustCompile(`^(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\s"']\S*)(?:\s+|$)`)
	runPattern  = regexp.MustCompile(`\{([^{}*]+)\*(\d{1,9})\}`)
)

func split(line string) ([]string, error) {
	var words []string
	for line = strings.TrimSpace(line); line != ""; {
		match := wordPattern.FindString(line)
		if match == "" {
			return nil, fmt.Errorf("unbalanced quotes in %s", line)
		}
		line = line[len(match):]
		word := strings.TrimSpace(match)
		switch word[0] {
		case '\'':
			word = word[1 : len(word)-1]
		case '"':
			var err error
			if word, err = strconv.Unquote(word); err != nil {
				return nil, fmt.Errorf("bad escape in %s", match)
			}
		}
		words = append(words, runPattern.ReplaceAllStringFunc(word, expandRun))
	}
	return words, nil
}

func expandRun(run string) string {
	parts := runPattern.FindStringSubmatch(run)
	count, _ := strconv.Atoi(parts[2])
	return strings.Repeat(parts[1], count)
}

func (f *File) format() string {
	lines := []string{headerPrefix + f.server}
	for _, s := range f.steps {
		lines = append(lines, s.text)
		if s.resp2 != "" {
			lines = append(lines, indent+s.resp2)
		}
		if s.resp3 != s.resp2 {
			lines = append(lines, indent+resp3Prefix+s.resp3)
		}
		if s.events != "" {
			lines = append(lines, indent+eventsPrefix+s.events)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}
