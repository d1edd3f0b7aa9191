package script

import (
	"flag"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/transcript"
)

var recordFrom = flag.String("record", "", "rewrite the transcripts that -run selects from this redis-server `program`")

func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			if *recordFrom != "" {
				transcript.Record(t, path, *recordFrom)
			}
			for _, version := range []resp.Version{resp.V2, resp.V3} {
				transcript.Load(t, path).Replay(t, newServer(t, version), version)
			}
		})
	}
}

// server is the least that turns this package into EVAL, FCALL and FUNCTION.
type server struct {
	t         testing.TB
	version   resp.Version
	runner    *Runner
	libraries *Libraries
	host      *tinyHost
}

func newServer(t testing.TB, version resp.Version) *server {
	return &server{t, version, NewRunner(Options{TimeLimit: time.Minute}), &Libraries{}, newTinyHost()}
}

func (*server) Sleep(time.Duration)        {}
func (*server) Events() []transcript.Event { return nil }

func (s *server) Do(words ...string) resp.Value {
	out := &resp.Writer{Version: s.version}
	if err := s.dispatch(words[0], byteArgs(words[1:]...), out); err != nil {
		out.Error(err.Error())
	}
	reply, err := resp.ParseValue(out.Buf)
	if err != nil || len(reply.Raw) != len(out.Buf) {
		s.t.Fatalf("%q: not one reply: %q", words, out.Buf)
	}
	return reply
}

func (s *server) dispatch(name string, args [][]byte, out *resp.Writer) error {
	if name == "FUNCTION" {
		return s.function(string(args[0]), args[1:], out)
	}
	keyCount, _ := strconv.Atoi(string(args[1]))
	keys, rest := args[2:2+keyCount], args[2+keyCount:]
	if name == "FCALL" {
		f := s.libraries.Function(args[0])
		if f == nil {
			return ErrFunctionNotFound
		}
		return s.runner.RunFunction(f, keys, rest, s.host, out)
	}
	script, err := Compile(string(args[0]))
	if err != nil {
		return err
	}
	return s.runner.Run(script, keys, rest, s.host, out)
}

func (s *server) function(subcommand string, args [][]byte, out *resp.Writer) (err error) {
	sources, name := s.libraries.Sources(), ""
	switch subcommand {
	case "LIST":
		s.libraries.List(args, out)
		return nil
	case "STATS":
		s.libraries.Stats(nil, out)
		return nil
	case "LOAD":
		sources, name, err = s.libraries.Load(args)
	case "DELETE":
		sources, err = s.libraries.Delete(args[0])
	case "RESTORE":
		sources, err = s.libraries.Restore([]byte(subcommand), args)
	case "FLUSH":
		clear(sources)
	}
	if err != nil {
		return err
	}
	if name != "" {
		out.BulkString(name)
	} else {
		out.OK()
	}
	s.libraries, err = s.libraries.Rebuild(sources)
	return err
}

func byteArgs(words ...string) [][]byte {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return args
}

// tinyHost has strings, and enough else to give each kind of reply.
type tinyHost struct {
	values map[string]string
	out    resp.Writer
}

func newTinyHost() *tinyHost { return &tinyHost{values: map[string]string{}} }

func (h *tinyHost) CheckACL(args [][]byte) (known, allowed bool) { return is(args[0], "get"), true }

func (h *tinyHost) Call(args [][]byte, version resp.Version) ([]byte, error) {
	out := &h.out
	out.Buf, out.Version = out.Buf[:0], version
	switch string(args[0]) {
	case "echo":
		out.Bulk(args[1])
	case "set":
		h.values[string(args[1])] = string(args[2])
		out.OK()
	case "get":
		h.get(args[1])
	case "mget":
		out.Array(len(args) - 1)
		for _, key := range args[1:] {
			h.get(key)
		}
	case "incr":
		h.increment(string(args[1]))
	case "hset", "sadd", "zadd":
		h.values[string(args[1])] = string(args[2])
		out.Int(1)
	case "hgetall":
		out.Map(1)
		bulks(out, h.values[string(args[1])], "value")
	case "smembers":
		out.Set(1)
		out.BulkString(h.values[string(args[1])])
	case "zscore":
		out.Decimal([]byte(h.values[string(args[1])]))
	case "blpop":
		out.NullArray()
	default:
		out.Error("ERR Unknown Redis command called from script")
	}
	return out.Buf, nil
}

func (h *tinyHost) get(key []byte) {
	if value, ok := h.values[string(key)]; ok {
		h.out.BulkString(value)
	} else {
		h.out.Null()
	}
}

func (h *tinyHost) increment(key string) {
	n, err := strconv.ParseInt(h.values[key], 10, 64)
	if err != nil && h.values[key] != "" {
		h.out.Error("ERR value is not an integer or out of range")
		return
	}
	h.values[key] = strconv.FormatInt(n+1, 10)
	h.out.Int(n + 1)
}
