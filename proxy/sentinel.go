package proxy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/endpoints"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
)

// Anybody may ask for a name, so only the latest few are remembered.
const (
	maxAskedNames     = 256
	maxAskedNameBytes = 256
)

// primaryGrace is how long a primary may be out of reach and keep its role. A
// switch makes clients close their connections, which a stall is not worth.
const primaryGrace = 2 * time.Second

// sentinel is the state of the Sentinel port.
//
// All nodes call the same one the primary, as clients that ask several expect:
// of the live nodes with a Sentinel port, the one that has served longest. So a
// node that restarts takes no clients back.
type sentinel struct {
	server *Server
	// events is apart from the cluster's pub/sub, as this port needs no password.
	events *bus.Bus

	mu      sync.Mutex
	current endpoints.Endpoint
	asked   []string
	// doubt is open while the primary has its grace, which began at lostAt.
	doubt  chan struct{}
	lostAt time.Time
}

// restrict leaves a port only the commands of discovery, which reach no data.
func (s *sentinel) restrict(p *port) {
	backend, all := *p.backend, p.handlers
	backend.Bus = s.events
	p.backend, p.handlers = &backend, make([]handler, len(all))
	for name := range strings.FieldsSeq("hello auth quit reset ping subscribe unsubscribe psubscribe punsubscribe " +
		"client|id client|setname client|getname client|setinfo") {
		id := backend.Table.Named(name).ID
		p.handlers[id] = all[id]
	}
	replicas := s.describeOthers("slave", func(e endpoints.Endpoint) bool { return e.Node == s.primary().Node })
	rebind(p.handlers, backend.Table, map[string]handler{
		"sentinel|get-master-addr-by-name": s.primaryAddress, "sentinel|master": s.describePrimary, "sentinel|masters": s.describePrimaries,
		"sentinel|replicas": replicas, "sentinel|slaves": replicas, "sentinel|myid": (*conn).myID,
		"sentinel|sentinels": s.describeOthers("sentinel", func(e endpoints.Endpoint) bool { return e.Node == s.server.self().Node }),
		"info":               s.info,
		"sentinel|help": func(c *conn, cmd *fsm.Command) error {
			cmd.Spec.WriteHelp(c.reply)
			return nil
		},
		"role": func(c *conn, _ *fsm.Command) error {
			c.reply.Array(2)
			c.reply.BulkString("sentinel")
			writeStrings(c.reply, s.server.SentinelNames)
			return nil
		},
	})
}

func (s *sentinel) nodes() []endpoints.Endpoint {
	return s.server.directory.All(func(e endpoints.Endpoint) bool { return e.Sentinel != 0 })
}

// update follows a change of the directory, and tells subscribers of a new primary.
func (s *sentinel) update() {
	s.mu.Lock()
	defer s.mu.Unlock()
	nodes, former := s.nodes(), s.current
	if s.inDoubt() || len(nodes) == 0 {
		return
	}
	if s.current = nodes[0]; former.Node == 0 || former.Ports == s.current.Ports {
		return
	}
	for _, name := range slices.Concat(s.server.SentinelNames, s.asked) {
		change := fmt.Appendf(nil, "%s %s %d %s %d", name, former.Host, former.Main, s.current.Host, s.current.Main)
		s.events.Publish([]bus.Message{{Channel: []byte("+switch-master"), Payload: change}}, nil)
	}
}

// inDoubt starts and ends the grace. A primary that has said it is stopping gets none.
func (s *sentinel) inDoubt() bool {
	lost := s.current.Node != 0 && s.server.directory.Of(s.current.Node).Node == 0
	switch {
	case lost && s.doubt == nil:
		s.doubt, s.lostAt = make(chan struct{}), time.Now()
		time.AfterFunc(primaryGrace, s.update)
	case s.doubt != nil && (!lost || time.Since(s.lostAt) >= primaryGrace):
		close(s.doubt)
		s.doubt = nil
	}
	return s.doubt != nil
}

func (s *sentinel) primary() endpoints.Endpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// lookUp notes a name, for update, and returns the primary. A node that is cut
// off gives an error, on which clients ask another.
func (s *sentinel) lookUp(names ...[]byte) (endpoints.Endpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A client that waits loses less than one that is sent to a dead node.
	if doubt := s.doubt; doubt != nil {
		s.mu.Unlock()
		<-doubt
		s.mu.Lock()
	}
	for _, name := range names {
		if text := string(name); len(name) <= maxAskedNameBytes && !slices.Contains(s.server.SentinelNames, text) {
			s.asked = slices.DeleteFunc(s.asked, func(other string) bool { return other == text })
			s.asked = append(s.asked[max(len(s.asked)+1-maxAskedNames, 0):], text)
		}
	}
	if s.current.Node == 0 || !s.server.Cluster.Ready() {
		return s.current, command.Error("UNAVAILABLE this node is catching up, or cut off from the others: ask another")
	}
	return s.current, nil
}

func (s *sentinel) primaryAddress(c *conn, cmd *fsm.Command) error {
	primary, err := s.lookUp(cmd.Args[2])
	if err == nil {
		writeStrings(c.reply, []string{primary.Host, strconv.Itoa(primary.Main)})
	}
	return err
}

func (s *sentinel) describePrimary(c *conn, cmd *fsm.Command) error {
	primary, err := s.lookUp(cmd.Args[2])
	if err == nil {
		s.writePrimary(c, string(cmd.Args[2]), primary)
	}
	return err
}

func (s *sentinel) describePrimaries(c *conn, _ *fsm.Command) error {
	primary, err := s.lookUp()
	if err != nil {
		return err
	}
	c.reply.Array(len(s.server.SentinelNames))
	for _, name := range s.server.SentinelNames {
		s.writePrimary(c, name, primary)
	}
	return nil
}

func (s *sentinel) writePrimary(c *conn, name string, primary endpoints.Endpoint) {
	others := max(len(s.nodes())-1, 0)
	writeInstance(c, name, "master", primary, primary.Main, "role-reported", "master", "config-epoch", "0",
		"num-slaves", strconv.Itoa(others), "num-other-sentinels", strconv.Itoa(others), "quorum", strconv.Itoa((others+1)/2+1))
}

// describeOthers returns a handler that lists all nodes but one, in a role.
func (s *sentinel) describeOthers(role string, but func(endpoints.Endpoint) bool) handler {
	return func(c *conn, _ *fsm.Command) error {
		nodes, primary := slices.DeleteFunc(s.nodes(), but), s.primary()
		c.reply.Array(len(nodes))
		for _, e := range nodes {
			if role == "sentinel" {
				writeInstance(c, redisID(e.Node), role, e, e.Sentinel)
				continue
			}
			writeInstance(c, redisAddress(e.Host, e.Main), role, e, e.Main, "role-reported", role, "master-link-status", "ok",
				"master-host", primary.Host, "master-port", strconv.Itoa(primary.Main), "slave-priority", "100", "slave-repl-offset", "0")
		}
		return nil
	}
}

func writeInstance(c *conn, name, flags string, e endpoints.Endpoint, port int, more ...string) {
	fields := append([]string{"name", name, "ip", e.Host, "port", strconv.Itoa(port), "runid", redisID(e.Node), "flags", flags}, more...)
	c.reply.Map(len(fields) / 2)
	writeWords(c.reply, fields...)
}

func (s *sentinel) info(c *conn, _ *fsm.Command) error {
	var text strings.Builder
	primary, nodes := s.primary(), len(s.nodes())
	fmt.Fprintf(&text, "# Server\r\nredis_version:%s\r\nredis_mode:sentinel\r\n\r\n# Sentinel\r\nsentinel_masters:%d\r\n",
		redisVersion, len(s.server.SentinelNames))
	for i, name := range s.server.SentinelNames {
		fmt.Fprintf(&text, "master%d:name=%s,status=ok,address=%s,slaves=%d,sentinels=%d\r\n",
			i, name, redisAddress(primary.Host, primary.Main), max(nodes-1, 0), nodes)
	}
	c.reply.Verbatim(text.String())
	return nil
}
