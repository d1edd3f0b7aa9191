// Package cluster puts one node's share of the cluster together: its membership,
// its replicas, its way to every shard, and pub/sub. It knows nothing of client
// connections.
package cluster

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/backup"
	"github.com/flotilla-cache/flotilla/cluster/budget"
	"github.com/flotilla-cache/flotilla/cluster/bus"
	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/cluster/ids"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/notify"
	"github.com/flotilla-cache/flotilla/cluster/overdue"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/placement"
	"github.com/flotilla-cache/flotilla/cluster/poll"
	"github.com/flotilla-cache/flotilla/cluster/program"
	"github.com/flotilla-cache/flotilla/cluster/route"
	"github.com/flotilla-cache/flotilla/cluster/shard"
	"github.com/flotilla-cache/flotilla/cluster/stats"
	"github.com/flotilla-cache/flotilla/cluster/status"
	"github.com/flotilla-cache/flotilla/cluster/steward"
	"github.com/flotilla-cache/flotilla/cluster/txn"
	"github.com/flotilla-cache/flotilla/cluster/wave"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/clock"
)

// Config describes a Node.
type Config struct {
	meta.Config
	// RequestTimeout is how long a command may make no progress.
	RequestTimeout time.Duration
	// LogRetentionBytes is the least growth of a shard's log between two snapshots.
	LogRetentionBytes int64
	Budget            budget.Config
	// Settings are cluster-wide ones that flags and files give. Those that have
	// changed since the last start win over CONFIG SET.
	Settings catalog.Start
}

// Node is one node's share of the cluster. Open it, register what others may ask
// of it, and then Join. It is safe for concurrent use.
type Node struct {
	meta    *meta.Cluster
	backend *wave.Backend
	shards  *shard.Host
	backups *backup.Service
	desk    *poll.Desk
	steward *steward.Steward
	reports poll.Topic[struct{}, status.Report]

	caughtUp atomic.Bool

	snowflakes *ids.Snowflakes
	// closing ends the publishing of this node's flags, which announcing waits for.
	closing      context.Context
	beginClosing context.CancelFunc
	announcing   sync.WaitGroup
}

// Open locks the data directory and opens the peer port.
func Open(config Config) (*Node, error) {
	settings, err := config.Settings.Checked()
	if err != nil {
		return nil, err
	}
	config.AfterRecovery = func(latest *meta.State) []meta.Change { return ids.AfterRecovery(latest, clock.Now()) }
	membership, err := meta.Open(config.Config)
	if err != nil {
		return nil, err
	}
	links := membership.Links()
	table, desk := command.NewTable(), poll.NewDesk(links)
	memory := budget.New(config.Budget, membership)
	environment := program.Environment{
		Overdue: overdue.NewBoard(desk), RequestTimeout: config.RequestTimeout, MemorySpent: memory.Spent,
		Table: table, Bus: bus.New(links), Logger: config.Logger,
		Catalog: catalog.New(membership, table, settings, config.RequestTimeout, config.Logger),
	}
	environment.Stats = stats.New(environment.Table)
	router := route.New(links, membership.State, config.RequestTimeout)
	n := &Node{meta: membership, desk: desk}
	n.snowflakes = ids.NewSnowflakes(membership, clock.Now, config.RequestTimeout)
	n.closing, n.beginClosing = context.WithCancel(context.Background())
	n.shards = shard.NewHost(shard.Config{
		Budget:      memory,
		Environment: environment, Dir: filepath.Join(config.DataDir, "shards"), Meta: membership, Router: router,
		Listener:        notify.Announcer{Bus: environment.Bus, Catalog: environment.Catalog},
		ElectionTimeout: config.ElectionTimeout, SnapshotBytes: config.LogRetentionBytes,
	})
	router.ReadHere, router.ReadStale = n.shards.Read, n.shards.ReadStale
	codecs := command.Codecs()
	values := func() keyspace.Config { return keyspace.Config{Seed: membership.State().HashSeed, Codecs: codecs} }
	n.backend = &wave.Backend{
		Environment: environment, Router: router,
		Coordinator: txn.New(txn.Config{Environment: environment, Links: links, Router: router, Values: values}),
	}
	n.reports = poll.NewTopic(n.desk, "replicas", func(struct{}) status.Report {
		leader, _ := membership.Group().Leader()
		return status.Report{
			Replicas: n.shards.Replicas(), MetadataLeader: leader.Node, MetadataDown: membership.ReplicaDown(),
			Vitals: status.VitalsOf(environment.Stats),
		}
	})
	n.steward = &steward.Steward{
		Meta: membership, Memory: n.memory, ElectionTimeout: config.ElectionTimeout, Logger: config.Logger,
		Reports: func(ctx context.Context) map[peer.NodeID]status.Report { return n.reports.AskAll(ctx, struct{}{}) },
	}
	n.backups = backup.New(backup.Config{
		Dir: config.DataDir, Meta: membership, Catalog: environment.Catalog, Router: router, Coordinator: n.backend.Coordinator, Shards: n.shards,
	})
	return n, nil
}

// Meta returns the node's membership.
func (n *Node) Meta() *meta.Cluster { return n.meta }

// Backend returns the way to the data, for use after Join.
func (n *Node) Backend() *wave.Backend { return n.backend }

// Shards returns the node's replicas.
func (n *Node) Shards() *shard.Host { return n.shards }

// Backups returns what makes backups, for use after Join.
func (n *Node) Backups() *backup.Service { return n.backups }

// Desk returns where to register, before Join, what other nodes may ask.
func (n *Node) Desk() *poll.Desk { return n.desk }

// Join returns once the node is a member and has opened its replicas.
func (n *Node) Join(ctx context.Context) error {
	if err := n.meta.Join(ctx); err != nil {
		return err
	}
	n.announcing.Go(func() { n.shards.Budget.Announce(n.closing) })
	n.announcing.Go(func() { n.backend.Catalog.Adopt(n.closing) })
	if err := n.shards.Start(); err != nil {
		return err
	}
	n.steward.Start()
	return nil
}

// memory leaves it to a cache that evicts to fit itself in.
func (n *Node) memory() *placement.Memory {
	if n.backend.Catalog.View().Policy != keyspace.NoEviction {
		return nil
	}
	uses, known := n.Budget().Uses()
	memory := &placement.Memory{Shards: uses, Budgets: map[peer.NodeID]int64{}}
	if known {
		for _, member := range n.meta.State().Members {
			memory.Budgets[member.ID] = n.Budget().Plan().Bytes(member.ID)
		}
	}
	return memory
}

// Steward returns the node's part in running the cluster, for use after Join.
func (n *Node) Steward() *steward.Steward { return n.steward }

// Ready reports whether clients should be sent here. Once the replicas have
// caught up, only isolation ends that: one dead shard must not turn clients away.
func (n *Node) Ready() bool {
	if !n.caughtUp.Load() && n.shards.CaughtUp() {
		n.caughtUp.Store(true)
	}
	return n.caughtUp.Load() && !n.isolated()
}

// isolated reports whether other nodes hold data, and none is within reach. Proxies
// do not count: a sidecar is no company, and a dead one is no loss.
func (n *Node) isolated() (isolated bool) {
	for _, member := range n.meta.State().Members {
		if member.Dataless || member.ID == n.meta.Self() {
			continue
		}
		if n.meta.Links().Connected(member.ID) {
			return false
		}
		isolated = true
	}
	return isolated
}

// Status describes the cluster, as far as its nodes answer before ctx ends.
func (n *Node) Status(ctx context.Context) status.Cluster {
	reports := n.reports.AskAll(ctx, struct{}{})
	described := status.Build(n.meta.State(), n.meta.Members(), reports)
	described.AddBudgets(n.Budget().Plan(), n.backend.Catalog.View().Policy)
	described.AddShortages(n.steward.Shortages())
	return described
}

// Failed gives an error after which the node cannot go on.
func (n *Node) Failed() <-chan error { return n.shards.Failed() }

// HandOver passes on every leadership that another node can take.
func (n *Node) HandOver(ctx context.Context) {
	var both sync.WaitGroup
	both.Go(func() { _ = n.meta.HandOver(ctx) }) // without it there is an election, on which no data waits
	n.shards.HandOver(ctx)
	both.Wait()
}

// Close stops everything and unlocks the data directory.
func (n *Node) Close() error {
	n.beginClosing()
	n.announcing.Wait()
	n.snowflakes.Close()
	n.steward.Stop()
	n.backend.Router.Close()
	return errors.Join(n.shards.Close(), n.meta.Close())
}
