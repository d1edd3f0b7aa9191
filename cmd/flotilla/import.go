package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/mattn/go-isatty"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/migrate"
	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
	"github.com/flotilla-cache/flotilla/internal/secret"
	"github.com/flotilla-cache/flotilla/internal/size"
)

// sourceTimeout leaves a source room to fork, or to dump a huge value.
const sourceTimeout = time.Minute

type importCommand struct {
	Source string `arg:"" help:"An RDB file, - for standard input, or redis://[USER:PASSWORD@]HOST[:PORT] (rediss:// for TLS)."`
	Target target `embed:""`

	Follow          bool       `env:"-" xor:"way" help:"Keep applying the source's writes, until Ctrl-C cuts over."`
	Scan            bool       `env:"-" xor:"way" help:"Copy key by key, from a source that refuses replication."`
	Replace         bool       `env:"-" help:"Import into a cluster that has keys, and overwrite those of the same name."`
	SkipUnsupported bool       `env:"-" help:"Leave out what the cluster cannot hold, such as module types, instead of failing."`
	TempDir         string     `placeholder:"DIR" help:"Directory with room for a copy of a streamed source. Default: the system's."`
	LargeValue      size.Bytes `default:"32mb" help:"Size above which a collection is written in pieces."`

	SourcePasswordFile string `group:"Source" placeholder:"FILE" help:"File that holds the source's password."`
	SourceTLSCA        string `group:"Source" name:"source-tls-ca" placeholder:"FILE" help:"Authority that signed the source's certificate. Default: the system's."`
	SourceTLSCert      string `group:"Source" placeholder:"FILE" help:"Certificate to show to the source."`
	SourceTLSKey       string `group:"Source" placeholder:"FILE" help:"Key of that certificate."`
}

func (c *importCommand) Help() string {
	return "It copies all databases, with expiry times, consumer groups and functions. Any node of a Redis Cluster " +
		"stands for the whole. A file or a snapshot is checked in full before anything is written."
}

func (c *importCommand) Run(ctx context.Context) error {
	work, err := c.plan()
	if err != nil {
		return err
	}
	client, err := c.Target.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Do(ctx, "PING").Err(); err != nil {
		return c.Target.explain(err)
	}
	began, progress := time.Now(), migrate.NewProgress(os.Stderr)
	summary, err := work(ctx, migrate.Options{
		Target: client.Endpoint, Replace: c.Replace, SkipUnsupported: c.SkipUnsupported,
		TempDir: c.TempDir, LargeBytes: int(c.LargeValue), Progress: progress,
	})
	if progress.Close(); err == nil {
		reportImport(os.Stdout, summary, began)
	}
	return err
}

type importer func(context.Context, migrate.Options) (migrate.Summary, error)

func (c *importCommand) plan() (importer, error) {
	if strings.Contains(c.Source, "://") {
		from, err := c.sourceEndpoint()
		return func(ctx context.Context, options migrate.Options) (migrate.Summary, error) {
			if c.Scan {
				return migrate.Scan(ctx, options, from)
			}
			return migrate.Live(ctx, options, from, c.Follow)
		}, err
	}
	file, err := c.openFile()
	return func(ctx context.Context, options migrate.Options) (migrate.Summary, error) {
		defer file.Close()
		return migrate.File(ctx, options, file)
	}, err
}

func (c *importCommand) openFile() (*os.File, error) {
	switch {
	case c.Follow || c.Scan:
		return nil, errors.New("--follow and --scan need a live source, as in redis://HOST:PORT")
	case c.Source == "-" && isatty.IsTerminal(os.Stdin.Fd()):
		return nil, errors.New("standard input is a terminal: pipe an RDB file into it")
	case c.Source == "-":
		return os.Stdin, nil
	}
	file, err := os.Open(c.Source)
	if errors.Is(err, os.ErrNotExist) && strings.Contains(c.Source, ":") {
		return nil, errors.New("there is no such file: for a live server, start the source with redis://")
	}
	return file, err
}

// sourceEndpoint quotes nothing of the URL in its errors, as it may hold a password.
func (c *importCommand) sourceEndpoint() (from remote.Endpoint, err error) {
	address, err := url.Parse(strings.TrimSpace(c.Source))
	switch {
	case err != nil || address.Hostname() == "" || address.Fragment+address.RawQuery != "" || strings.Contains(address.Path, "@"):
		return from, errors.New("the source is not like redis://USER:PASSWORD@HOST:PORT: percent-encode a password's punctuation, or use --source-password-file")
	case !slices.Contains([]string{"redis", "rediss", "valkey", "valkeys"}, address.Scheme):
		return from, errors.New("the source's scheme must be redis, rediss, valkey or valkeys")
	case strings.Trim(address.Path, "/0") != "":
		return from, errors.New("import copies every database: leave the number out of the source")
	}
	from.Addr, from.Timeout = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), strconv.Itoa(defaultPort))), sourceTimeout
	from.Username = address.User.Username()
	if from.Password, _ = address.User.Password(); c.SourcePasswordFile != "" {
		passwords, err := secret.Source{Flag: "--source-password", File: c.SourcePasswordFile}.Read()
		if err != nil {
			return from, err
		}
		from.Password = passwords[0]
	} else if from.Password == "" {
		from.Username, from.Password = "", from.Username // As redis-cli reads redis://PASSWORD@HOST.
	}
	from.TLS, err = c.sourceTLS(address)
	return from, err
}

func (c *importCommand) sourceTLS(address *url.URL) (*tls.Config, error) {
	files := secret.TLSFiles{CA: c.SourceTLSCA, Cert: c.SourceTLSCert, Key: c.SourceTLSKey}
	if address.Scheme == "redis" || address.Scheme == "valkey" {
		if files != (secret.TLSFiles{}) {
			return nil, errors.New("the --source-tls flags need a source that starts with rediss://")
		}
		return nil, nil
	}
	config, err := files.Client()
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), "--tls-", "--source-tls-"))
	}
	// The other nodes of a cluster are known by their addresses, which a certificate seldom has.
	config.ServerName = address.Hostname()
	return config, nil
}

func reportImport(w io.Writer, s migrate.Summary, began time.Time) {
	fmt.Fprintf(w, "Imported %s in %s.\n", describeContents(s), elapsed(began))
	if s.Followed > 0 {
		fmt.Fprintf(w, "Applied %s since the snapshot.\n", migrate.Count(s.Followed, "write"))
	}
	if s.Expired > 0 {
		fmt.Fprintf(w, "Left out %s that had expired.\n", migrate.Count(s.Expired, "key"))
	}
	for _, note := range s.Notes {
		fmt.Fprintln(w, note)
	}
	if s.Sequences > 0 {
		fmt.Fprintln(w, "Sequences are suspended. Use ID.RAISE to put each above any id issued since the backup, then run ID.RESUME.")
	}
}

func describeContents(s migrate.Summary) string {
	parts := []string{migrate.Count(s.Keys, "key")}
	if s.Libraries > 0 {
		parts = append(parts, migrate.Count(s.Libraries, "function library"))
	}
	if s.Sequences > 0 {
		parts = append(parts, migrate.Count(s.Sequences, "sequence"))
	}
	return english.WordSeries(parts, "and")
}

func elapsed(since time.Time) string { return fmt.Sprintf("%.1f s", time.Since(since).Seconds()) }
