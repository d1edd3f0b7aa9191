package proxy

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// infoSection is a part of INFO.
type infoSection struct {
	title string
	lines func(*Server) []string
}

func infoSections() []infoSection {
	return []infoSection{
		{"Server", func(s *Server) []string {
			return []string{
				"redis_version:" + redisVersion, "flotilla_version:" + s.Version, "redis_mode:standalone", "arch_bits:64",
				fmt.Sprint("process_id:", os.Getpid()), fmt.Sprint("uptime_in_seconds:", int(time.Since(s.started).Seconds())),
			}
		}},
		{"Clients", (*Server).infoClients},
		{"Persistence", func(*Server) []string { return []string{"loading:0"} }},
		{"Replication", func(s *Server) []string {
			return []string{"role:master", fmt.Sprint("connected_slaves:", s.assuredReplicas())}
		}},
		{"Cluster", func(*Server) []string { return []string{"cluster_enabled:0"} }},
		{"Keyspace", (*Server).infoKeyspace},
	}
}

func (c *conn) info(cmd *fsm.Command) error {
	asked := func(name string) bool {
		return slices.ContainsFunc(cmd.Args[1:], func(arg []byte) bool { return is(arg, name) })
	}
	all := len(cmd.Args) == 1 || asked("default") || asked("all") || asked("everything")
	var sections []string
	for _, section := range infoSections() {
		if all || asked(section.title) {
			lines := append([]string{"# " + section.title}, section.lines(c.server)...)
			sections = append(sections, strings.Join(lines, "\r\n")+"\r\n")
		}
	}
	c.reply.Verbatim(strings.Join(sections, "\r\n"))
	return nil
}

func (s *Server) infoClients() []string {
	conns, blocked := s.allConns(), 0
	for _, c := range conns {
		if _, isBlocked := c.snapshot(); isBlocked {
			blocked++
		}
	}
	trackers, _, _ := s.trackers.Counts()
	return []string{fmt.Sprint("connected_clients:", len(conns)), fmt.Sprint("blocked_clients:", blocked), fmt.Sprint("tracking_clients:", trackers)}
}

func (s *Server) infoKeyspace() (lines []string) {
	ctx, cancel := pollContext()
	defer cancel()
	var keys, expires [keyspace.Databases]int
	for _, shard := range s.Cluster.Status(ctx).Shards {
		for _, db := range shard.Databases {
			keys[db.Index] += db.Keys
			expires[db.Index] += db.Expires
		}
	}
	for db, n := range keys {
		if n > 0 {
			lines = append(lines, fmt.Sprintf("db%d:keys=%d,expires=%d,avg_ttl=0", db, n, expires[db]))
		}
	}
	return lines
}
