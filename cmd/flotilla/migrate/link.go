package migrate

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// silenceLimit is Redis's own repl-timeout. A primary sends something every ten
// seconds, even while it prepares a snapshot.
const silenceLimit = time.Minute

// link is a connection on which a source takes this program for a replica.
type link struct {
	conn net.Conn
	in   *bufio.Reader
	stop func() bool
	// count is increased by the bytes that are read.
	count *atomic.Int64
}

// refusal is an error reply on a link.
type refusal string

func (r refusal) Error() string { return string(r) }

func isRefusal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}

// dialLink returns a link that closes when ctx ends.
func dialLink(ctx context.Context, source remote.Endpoint) (*link, error) {
	conn, err := source.Dial(ctx)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn, count: new(atomic.Int64), stop: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	l.in = bufio.NewReaderSize(l, bufferBytes)
	if source.Username != "" {
		_, err = l.call("AUTH", source.Username, source.Password)
	} else if source.Password != "" {
		_, err = l.call("AUTH", source.Password)
	}
	if err == nil {
		// With "eof" the source need not write the snapshot to its own disk.
		_, err = l.call("REPLCONF", "capa", "eof", "capa", "psync2")
	}
	if err == nil {
		// Valkey keeps its newer types from a replica that names no version. Redis refuses the option.
		if _, err = l.call("REPLCONF", "version", "9.0.0"); isRefusal(err) {
			err = nil
		}
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *link) close() {
	l.stop()
	_ = l.conn.Close()
}

func (l *link) Read(buf []byte) (int, error) {
	if err := l.conn.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return 0, err
	}
	n, err := l.conn.Read(buf)
	l.count.Add(int64(n))
	return n, err
}

func (l *link) send(args ...string) error {
	var w resp.Writer
	w.Array(len(args))
	for _, arg := range args {
		w.BulkString(arg)
	}
	_, err := l.conn.Write(w.Buf)
	return err
}

func (l *link) call(args ...string) (string, error) {
	if err := l.send(args...); err != nil {
		return "", err
	}
	return l.readLine()
}

// readLine passes over the empty lines with which a source shows that it is alive.
func (l *link) readLine() (string, error) {
	for {
		raw, err := l.in.ReadSlice('\n')
		switch line := strings.TrimSpace(string(raw)); {
		case err != nil:
			return "", err
		case strings.HasPrefix(line, "-"):
			return "", refusal(line[1:])
		case line != "":
			return line, nil
		}
	}
}

// position is a place in a source's stream of writes.
type position struct {
	history string
	offset  int64
}

// fetch asks for a snapshot, has read take it, and returns its place in the
// stream that follows.
func (l *link) fetch(read func(*bufio.Reader) error) (at position, err error) {
	reply, err := l.call("PSYNC", "?", "-1")
	if err != nil {
		return at, err
	}
	if _, err := fmt.Sscanf(reply, "+FULLRESYNC %s %d", &at.history, &at.offset); err != nil {
		return at, fmt.Errorf("it answers PSYNC with %.60q", reply)
	}
	header, err := l.readLine()
	if err != nil {
		return at, err
	}
	if err := read(l.in); err != nil {
		return at, fmt.Errorf("its snapshot: %w", err)
	}
	// The header has the length, which the file itself tells too, or else a mark that comes again.
	if mark, marked := strings.CutPrefix(header, "$EOF:"); marked {
		end := make([]byte, len(mark))
		if _, err := io.ReadFull(l.in, end); err != nil || string(end) != mark {
			return at, errors.New("its snapshot does not end as announced")
		}
	}
	return at, nil
}

var errForgotten = errors.New("the connection broke, and the source no longer has the writes since: " +
	"raise its client-output-buffer-limit for replicas and its repl-backlog-size")

// resume asks for the stream after a place, and returns the history's name from now on.
func (l *link) resume(at position) (string, error) {
	reply, err := l.call("PSYNC", at.history, strconv.FormatInt(at.offset+1, 10))
	if err != nil {
		return "", err
	}
	renamed, continues := strings.CutPrefix(reply, "+CONTINUE")
	if !continues {
		return "", errForgotten
	}
	return cmp.Or(strings.TrimSpace(renamed), at.history), nil
}
