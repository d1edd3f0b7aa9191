package transcript

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/internal/redistest"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// Record rewrites the transcript at path with the replies of a server that it
// starts from program. A file recorded from another server is left as it is.
func Record(t testing.TB, path, program string) {
	t.Helper()
	f := Load(t, path)
	server := redistest.Start(t, program)
	if f.server != "" && f.server != server.Name {
		t.Logf("%s stays as recorded from %s: delete its first line to record it from %s", path, f.server, server.Name)
		return
	}
	f.server = server.Name
	for i := range f.steps {
		if f.steps[i].unsent {
			f.steps[i].args = nil
		}
	}
	for _, version := range []resp.Version{resp.V2, resp.V3} {
		for s, got := range f.play(connect(t, server, version), version) {
			if !s.differs {
				*s.reply(version), s.events = got.reply, got.events
			}
		}
	}
	if err := os.WriteFile(path, []byte(f.format()), 0o644); err != nil {
		t.Fatal(err)
	}
}

// realServer is the Target that recording asks.
type realServer struct {
	*redistest.Conn
	subscriber *redistest.Conn
}

func connect(t testing.TB, server *redistest.Server, version resp.Version) realServer {
	s := realServer{server.Dial(t, version), server.Dial(t, resp.V2)}
	s.Do("FLUSHALL")
	s.Do("CONFIG", "SET", "notify-keyspace-events", "EA")
	s.subscriber.Do("PSUBSCRIBE", "__keyevent@*")
	return s
}

func (realServer) Sleep(d time.Duration) { time.Sleep(d) }

// Events reads messages up to the answer to a PING, which queues behind them.
func (s realServer) Events() []Event {
	var events []Event
	for m := s.subscriber.Do("PING"); string(m.Items[0].Text) == "pmessage"; m = s.subscriber.Receive() {
		e := Event{Key: string(m.Items[3].Text)}
		_, _ = fmt.Sscanf(string(m.Items[2].Text), "__keyevent@%d__:%s", &e.DB, &e.Name)
		events = append(events, e)
	}
	return events
}
