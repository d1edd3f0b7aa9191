// Package backup writes the whole cluster, as it was at one moment, as an RDB file.
//
// # The cut
//
// The client's node opens a connection to each shard's leader.
//
//  1. Reserve. Each leader waits until its replica is in no snapshot, and keeps
//     Raft from starting one. Clients notice nothing.
//  2. Capture. The node takes a shared lock on every shard, as a transaction
//     would, so that none is half done. Each leader begins a snapshot, which takes
//     constant time, and the locks are confirmed and released. Writes wait for
//     this step alone. Should a leader have changed, or a slot be between two
//     owners, all starts again.
//  3. Spool. Each leader writes its snapshot to a nameless file at the speed of
//     its disk. Streaming it instead would make writes wait for a slow client.
//  4. Send. The files are sent one after another, and end with their connections.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/route"
	"github.com/flotilla-cache/flotilla/cluster/shard"
	"github.com/flotilla-cache/flotilla/cluster/txn"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/slots"
)

const (
	service peer.Service = "backup"
	// cutAttempts is how often a cut is tried, retryPause apart.
	cutAttempts = 10
	retryPause  = 250 * time.Millisecond
)

// Config describes a Service.
type Config struct {
	// Dir is on the disk that takes the spool files.
	Dir         string
	Meta        *meta.Cluster
	Catalog     *catalog.Catalog
	Router      *route.Router
	Coordinator *txn.Coordinator
	Shards      *shard.Host
}

// Service makes backups, and plays a node's part in those of others. It is safe
// for concurrent use.
type Service struct{ Config }

// New returns a service that other nodes can reach.
func New(config Config) *Service {
	s := &Service{config}
	config.Meta.Network().Handle(service, s.serve)
	return s
}

// Write writes a backup to w, in the oldest version of the format that holds it.
// It writes nothing until every shard has been spooled.
func (s *Service) Write(ctx context.Context, w io.Writer) error {
	c, err := s.cut(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	version, head := c.head()
	spooling, ctx := errgroup.WithContext(ctx)
	for _, p := range c.parts {
		spooling.Go(func() error { return p.awaitSpool(ctx) })
	}
	if err := spooling.Wait(); err != nil {
		return err
	}
	for _, p := range c.parts {
		version = max(version, p.spooled.Since)
	}
	file, err := rdb.NewFileWriter(w, version)
	if err != nil {
		return err
	}
	if _, err := file.Write(head); err != nil {
		return err
	}
	for _, p := range c.parts {
		if err := p.copyTo(file); err != nil {
			return err
		}
	}
	return file.Finish()
}

// cut is the cluster at one moment.
type cut struct {
	at      time.Time
	catalog *catalog.View
	parts   []*part
}

func (c *cut) close() {
	for _, p := range c.parts {
		p.close()
	}
}

// head returns the records that come before the shards'.
func (c *cut) head() (since rdb.Version, records []byte) {
	since, records = rdb.Redis5, rdb.AppendField(nil, "ctime", strconv.FormatInt(c.at.Unix(), 10))
	sources := c.catalog.Libraries.Sources()
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		since, records = rdb.Redis70, rdb.AppendLibrary(records, sources[name])
	}
	return since, records
}

func (s *Service) cut(ctx context.Context) (*cut, error) {
	for attempt := 1; ; attempt++ {
		c := new(cut)
		err := s.tryCut(ctx, c)
		if err == nil {
			return c, nil
		}
		if c.close(); attempt == cutAttempts || errors.Is(err, errLeaderless) {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(retryPause):
		}
	}
}

var errLeaderless = errors.New("it has no leader")

func (s *Service) tryCut(ctx context.Context, c *cut) error {
	shards := s.Router.Slots().Shards()
	// In order of shard, so that two backups cannot wait for each other.
	for _, id := range shards {
		to := s.Router.To(id)
		if !to.AwaitLeader(time.Now().Add(s.Router.Timeout())) {
			return fmt.Errorf("shard %d: %w", id, errLeaderless)
		}
		p, err := s.reserve(ctx, id, to.Leader())
		if err != nil {
			return fmt.Errorf("shard %d: %w", id, err)
		}
		c.parts = append(c.parts, p)
	}
	err := s.Coordinator.Freeze(shards, func(leaders map[slots.Shard]peer.NodeID) error {
		c.at, c.catalog = clock.Now(), s.Catalog.View()
		ctx, cancel := context.WithTimeout(ctx, s.Router.Timeout()/2)
		defer cancel()
		var capturing errgroup.Group
		for _, p := range c.parts {
			capturing.Go(func() error { return p.capture(ctx, leaders[p.shard]) })
		}
		return capturing.Wait()
	})
	if err != nil {
		return err
	}
	owned := map[slots.Shard][]slots.Range{}
	for _, p := range c.parts {
		owned[p.shard] = p.owned
	}
	if _, err := slots.NewMap(0, owned); err != nil {
		return fmt.Errorf("slots are changing owner: %w", err)
	}
	return nil
}
