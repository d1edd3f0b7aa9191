package group

import (
	"context"
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// raftLogger passes Raft's messages on at debug level: it calls routine things errors.
func raftLogger(logger *slog.Logger) hclog.Logger {
	if !logger.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	intercept := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	intercept.RegisterSink(debugSink{logger})
	return intercept
}

type debugSink struct{ logger *slog.Logger }

func (s debugSink) Accept(_ string, _ hclog.Level, message string, args ...any) {
	s.logger.Debug("raft: "+message, args...)
}

// leaderLog writes one line for each change of leader, and one for a long lack of any.
type leaderLog struct {
	leader ReplicaID
	term   uint64
	seen   moment
	warned bool
}

func (l *leaderLog) report(g *Group) {
	leader, known := g.Leader()
	if !known {
		if !l.warned && l.term > 0 && g.now()-l.seen > g.stallLimit() {
			l.warned = true
			g.logger.Warn("no leader: a majority of the group's voters is out of reach")
		}
		return
	}
	term := g.raft.CurrentTerm()
	if leader != l.leader || term != l.term || l.warned {
		g.logger.Info("leader elected", "leader", g.config.nameOf(leader.Node), "term", term)
	}
	*l = leaderLog{leader: leader, term: term, seen: g.now()}
}
