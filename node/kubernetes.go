package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/internal/kube"
)

const (
	// zonePatience is how long a start waits for the API server.
	zonePatience = 20 * time.Second
	retryPause   = 500 * time.Millisecond
)

// Kubernetes holds the flags that the Helm chart sets. Without them a node never
// talks to Kubernetes, wherever it runs.
type Kubernetes struct {
	API          string        `name:"kubernetes-api" env:"-" placeholder:"URL" help:"The API server."`
	Account      string        `name:"kubernetes-account" env:"-" placeholder:"DIR" help:"Directory with the service account's token, ca.crt and namespace."`
	Node         string        `name:"kubernetes-node" env:"-" placeholder:"NAME" help:"Take --zone from this Kubernetes node."`
	StatefulSet  string        `name:"kubernetes-statefulset" env:"-" placeholder:"NAME" help:"When told to stop, leave the cluster if this StatefulSet has been scaled down past this pod."`
	DrainTimeout time.Duration `name:"kubernetes-drain-timeout" env:"-" default:"10m" help:"How long that may take."`
}

func (k Kubernetes) client() kube.Client { return kube.Client{URL: k.API, Account: k.Account} }

// ordinal returns the number of the pod with a name.
func (k Kubernetes) ordinal(name string) (int, bool) {
	digits, found := strings.CutPrefix(name, k.StatefulSet+"-")
	ordinal, err := strconv.Atoi(digits)
	return ordinal, found && err == nil
}

func (k Kubernetes) check(name string) error {
	if k.Node == "" && k.StatefulSet == "" {
		return nil
	}
	if !strings.HasPrefix(k.API, "https://") || k.Account == "" {
		return errors.New("--kubernetes-node and --kubernetes-statefulset need --kubernetes-account and an https:// --kubernetes-api")
	}
	if _, isPod := k.ordinal(name); k.StatefulSet != "" && !isPod {
		return fmt.Errorf("--name must be that of a pod of --kubernetes-statefulset, such as %s-0", k.StatefulSet)
	}
	return nil
}

// LearnZone sets the zone from --kubernetes-node. A member keeps the zone with which
// it joined, so only a new node needs an answer.
func (c *Config) LearnZone(ctx context.Context, log *slog.Logger) error {
	if c.Kubernetes.Node == "" || c.Zone != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, zonePatience)
	defer cancel()
	err := retry(ctx, func(ctx context.Context) (err error) {
		c.Zone, err = c.Kubernetes.client().Zone(ctx, c.Kubernetes.Node)
		return err
	})
	if err == nil {
		return nil
	}
	if entries, _ := os.ReadDir(c.DataDir); len(entries) == 0 {
		return fmt.Errorf("cannot learn the zone of --kubernetes-node: %w", err)
	}
	log.Warn("cannot learn the zone of --kubernetes-node", "error", err)
	return nil
}

// LeaveIfSurplus leaves the cluster if --kubernetes-statefulset no longer wants this
// pod. Call it between Run and Stop. Kubernetes stops all surplus pods at once, and
// together they may hold a shard's majority.
func (n *Node) LeaveIfSurplus() {
	k := n.config.Kubernetes
	if k.StatefulSet == "" || !n.joined.Load() {
		return
	}
	// Waiting for an answer only delays the stop, while a wrong guess could stop shards.
	ctx, cancel := context.WithTimeout(context.Background(), k.DrainTimeout)
	defer cancel()
	var count int
	err := retry(ctx, func(ctx context.Context) (err error) {
		count, err = k.client().Replicas(ctx, k.StatefulSet)
		return err
	})
	switch ordinal, _ := k.ordinal(n.config.Name); {
	case err != nil:
		n.log.Warn("staying a member, for want of the StatefulSet's count", "error", err)
	case ordinal < count || count == 0:
	case count < n.cluster.Meta().State().Replicas:
		n.log.Warn("staying a member, as too few pods remain for a shard's replicas", "pods", count)
	default:
		n.log.Info("leaving the cluster, as the StatefulSet has been scaled down", "pods", count)
		n.drain() // A command that was under way when the membership ended would be in doubt.
		if err := retry(ctx, n.Leave); err != nil {
			n.log.Warn("could not leave the cluster, which will replace this node in time", "error", err)
		}
	}
}

// retry repeats try until it succeeds or is refused for good, or ctx ends.
func retry(ctx context.Context, try func(context.Context) error) error {
	for {
		err := try(ctx)
		if err == nil || errors.Is(err, kube.ErrRefused) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(retryPause):
		}
	}
}
