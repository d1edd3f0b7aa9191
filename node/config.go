package node

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/cluster"
	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/internal/size"
)

const (
	defaultPeerPort   = "7946"
	minRetentionBytes = 64 << 10
)

// Config holds the flags of `flotilla serve`. Its tags give their help and their
// defaults, and errors name its fields by their flags.
type Config struct {
	Name    string `group:"Node" placeholder:"NAME" help:"Name of this node, unique in the cluster. Default: the host name."`
	Zone    string `group:"Node" placeholder:"ZONE" help:"Failure zone, such as a rack or an availability zone."`
	DataDir string `group:"Node" default:"flotilla-data" help:"Directory for this node's data and identity."`
	Config  string `group:"Node" placeholder:"FILE" help:"A redis.conf, for what no flag or variable gives. The log names the directives that are ignored."`
	// FromConfig is what the command line has read from that file.
	FromConfig RedisConf `kong:"-"`

	Listen     Address `group:"Addresses" default:"127.0.0.1:6379" help:"Address for Redis clients."`
	PeerListen Address `group:"Addresses" default:"127.0.0.1:7946" help:"Address for other nodes, TCP and UDP."`
	Advertise  string  `group:"Addresses" placeholder:"HOST[:PORT]" help:"Where other nodes reach this one. Default: from --peer-listen."`
	HTTPListen Address `group:"Addresses" default:"127.0.0.1:9121" help:"Address for health checks, status, metrics and the dashboard."`

	Discovery Discovery `group:"Cluster and Sentinel clients" embed:""`

	Join         []string      `group:"Cluster" placeholder:"HOST:PORT" help:"Peer addresses of other nodes. Without any, a new node founds a cluster of its own."`
	Expect       int           `group:"Cluster" placeholder:"N" help:"Found a cluster from the first N addresses of --join, unless there is one."`
	Replicas     int           `group:"Cluster" default:"3" help:"Copies of each shard. Fixed at founding."`
	Shards       int           `group:"Cluster" placeholder:"N" help:"Keep this many shards. Fixed at founding. Default: one for each node, as the cluster grows."`
	Durability   string        `group:"Cluster" default:"disk" enum:"disk,memory" help:"Where shards keep their data: disk, or memory for a pure cache. Fixed at founding."`
	ReplaceAfter time.Duration `group:"Cluster" default:"10m" help:"How long a node may be away before its replicas are rebuilt on others."`

	Memory Memory `group:"Memory" embed:""`

	Password      Password      `group:"Security" embed:""`
	ClusterSecret ClusterSecret `group:"Security" embed:""`
	TLS           TLS           `group:"Security" embed:""`
	Insecure      bool          `group:"Security" help:"Listen beyond loopback without a password or a cluster secret."`

	Limits ClientLimits `group:"Limits" embed:""`

	RequestTimeout  time.Duration `group:"Tuning" default:"2.5s" help:"How long a command may make no progress before it fails."`
	ElectionTimeout time.Duration `group:"Tuning" default:"300ms" help:"How long a leader may be silent before it is replaced."`
	LogRetention    size.Bytes    `group:"Tuning" default:"64mb" help:"Least growth of a shard's Raft log between two snapshots."`

	Kubernetes Kubernetes `group:"Kubernetes (the Helm chart sets these)" embed:""`

	Logging Logging `group:"Logging" embed:""`

	dataless bool
}

// Logging holds the flags that shape the log.
type Logging struct {
	Level  LogLevel `name:"log-level" default:"info" help:"Least level to log: debug, info, warn or error."`
	Format string   `name:"log-format" default:"text" enum:"text,json" help:"Form of the log: text or json."`
}

// LogLevel is a level that may also go by its name in redis.conf.
type LogLevel slog.Level

// UnmarshalText reads a level's name, in any letter case.
func (l *LogLevel) UnmarshalText(text []byte) error {
	switch strings.ToLower(strings.TrimSpace(string(text))) {
	case "debug", "verbose":
		*l = LogLevel(slog.LevelDebug)
	case "info", "notice":
		*l = LogLevel(slog.LevelInfo)
	case "warn", "warning":
		*l = LogLevel(slog.LevelWarn)
	case "error", "nothing":
		*l = LogLevel(slog.LevelError)
	default:
		return fmt.Errorf("%q is not debug, info, warn or error", text)
	}
	return nil
}

// Logger returns a logger that writes to w.
func (l Logging) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.Level(l.Level)}
	if l.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// seeds returns the addresses of --join, which commas or spaces may separate.
func (c *Config) seeds() (seeds []string) {
	for seed := range strings.FieldsSeq(strings.Join(c.Join, " ")) {
		seeds = append(seeds, WithPort(seed, defaultPeerPort))
	}
	return seeds
}

// Check refuses flags that make no sense, and that no lower layer would refuse at once.
func (c *Config) Check() error {
	switch {
	case c.Expect > 1 && len(c.seeds()) == 0:
		return fmt.Errorf("--expect %d needs --join, with the founders' peer addresses", c.Expect)
	case c.Replicas < 1:
		return errors.New("--replicas must be at least 1")
	case c.ReplaceAfter <= 0:
		return errors.New("--replace-after must be above zero")
	case c.RequestTimeout <= 0:
		return errors.New("--request-timeout must be above zero")
	case c.ElectionTimeout <= 0:
		return errors.New("--election-timeout must be above zero")
	case c.LogRetention < minRetentionBytes:
		return fmt.Errorf("--log-retention must be at least %dkb", minRetentionBytes>>10)
	}
	return c.Kubernetes.check(c.Name)
}

func (c *Config) forCluster(secret string, log *slog.Logger) cluster.Config {
	hostName, _ := os.Hostname() // without one, --name is asked for
	return cluster.Config{
		Config: meta.Config{
			Name: cmp.Or(c.Name, hostName), Zone: c.Zone, DataDir: c.DataDir,
			Listen: string(c.PeerListen), Advertise: c.Advertise, Secret: secret, Dataless: c.dataless,
			Join: c.seeds(), Expect: c.Expect, Replicas: c.Replicas, Shards: c.Shards,
			Memory: c.Durability == "memory", ReplaceAfter: c.ReplaceAfter,
			ElectionTimeout: c.ElectionTimeout, Logger: log,
		},
		Settings:          maps.Clone(c.FromConfig.Settings),
		RequestTimeout:    c.RequestTimeout,
		LogRetentionBytes: int64(c.LogRetention),
	}
}
