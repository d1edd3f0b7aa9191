package node

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/node/dashboard"
	"github.com/flotilla-cache/flotilla/node/metrics"
)

const (
	// surveyTimeout is how long the other nodes have to say how they are.
	surveyTimeout = time.Second
	httpTimeout   = 30 * time.Second
	httpIdleTime  = 2 * time.Minute
)

func (n *Node) newHTTPServer() *http.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", n.serveReady)
	routes.HandleFunc("GET /status", n.serveStatus)
	routes.Handle("GET /metrics", metrics.Handler(metrics.Source{
		Cluster: n.cluster, Version: n.version, DataDir: n.config.DataDir, Joined: n.joined.Load, Ready: n.Ready,
	}))
	routes.Handle("GET /", dashboard.Handler())
	return &http.Server{
		Handler: routes, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, IdleTimeout: httpIdleTime,
		ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelWarn),
	}
}

func (n *Node) serveReady(w http.ResponseWriter, _ *http.Request) {
	if reason := n.whyNotReady(); reason != "" {
		http.Error(w, reason, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func (n *Node) serveStatus(w http.ResponseWriter, _ *http.Request) {
	if !n.joined.Load() {
		http.Error(w, n.whyNotReady(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(n.survey()) // fails only if the client has gone
}

// survey asks every node how it is. Requests that overlap share one round.
func (n *Node) survey() status.Cluster {
	result, _, _ := n.surveys.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), surveyTimeout)
		defer cancel()
		return n.cluster.Status(ctx), nil
	})
	return result.(status.Cluster)
}
