// Bench measures Flotilla beside Redis and Valkey on this machine, which must
// run Linux. It builds Flotilla, starts every server itself, drives them in
// alternating rounds with valkey-benchmark (9.1 or later), and prints medians.
//
//	go run ./test/bench
//	go run ./test/bench --rows 'durable|get' --rounds 5 --length 3s
//
// Runs that name one results file add to it, and a plot shows all that it has:
//
//	go run ./test/bench --rows durable/ --results ratios.csv
//	go run ./test/bench --rows get/ --results ratios.csv
//	go run ./test/bench --results ratios.csv --plot ratios.svg --plot-only
//
// An error reply or a wrong result fails its row, and the exit code is then 1.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/flotilla-cache/flotilla/test/harness"
)

type options struct {
	Rows   string        `help:"Run the rows whose section/name matches this regular expression. The sections are durable, async, get, pinned, sharded, cluster, types, values, wide, tls, cross, ops, scale, failover, memory, cache and ids."`
	Rounds int           `default:"3" help:"Timed runs of each row on each server."`
	Length time.Duration `default:"1s" help:"Length of a run. Rows of the types section take a fifth of it, those of values and wide half, and those with WAITAOF or a cluster port a second at least."`
	Keys   int           `default:"1000000" help:"Keys in use, and elements in a large collection. The memory section loads five times as many, scale ten times, and wide and tls a tenth."`
	Soak   time.Duration `default:"10s" help:"Length of the full load under which elections are counted."`
	Dir    string        `type:"existingdir" help:"Where servers keep their data (default: the temporary directory). Use a real disk."`

	Results  string `type:"path" placeholder:"FILE" help:"A CSV file of speed ratios. This run's rows are added to it, or replace those of the same name."`
	Plot     string `type:"path" placeholder:"FILE" help:"Draw the ratios of the rows that match --rows as an SVG file, with those that --results already has."`
	PlotOnly bool   `help:"Draw --plot from --results, and measure nothing."`

	Flotilla        string `type:"existingfile" help:"A flotilla binary (default: build this tree)."`
	Redis           string `type:"existingfile" help:"redis-server (default: the first on PATH that is not Valkey's alias)."`
	Valkey          string `default:"valkey-server" help:"valkey-server."`
	ValkeyBenchmark string `default:"valkey-benchmark" help:"valkey-benchmark."`
}

// Validate is called by kong.
func (o *options) Validate() error {
	if o.Rounds < 1 || o.Length <= 0 || o.Soak < time.Second || o.Keys < 1000 {
		return fmt.Errorf("--rounds and --length must be positive, --soak at least 1s and --keys at least 1000")
	}
	if o.PlotOnly && (o.Plot == "" || o.Results == "") {
		return fmt.Errorf("--plot-only needs --plot and --results")
	}
	if runtime.GOOS != "linux" {
		return fmt.Errorf("the benchmark reads /proc, so it needs Linux")
	}
	_, err := regexp.Compile(o.Rows)
	return err
}

// bench is one section of a run. What it starts lasts until the section ends.
type bench struct {
	*scope
	*options
	results *results
	section string
	ran     bool
}

// section is a group of rows that share servers. Its title heads them in a plot.
type section struct {
	name, title string
	run         func(*bench)
}

func sections() []section {
	return []section{
		{"durable", "Three nodes, against a primary and two replicas that sync each write", durableRows},
		{"async", "Three nodes, against a primary and two asynchronous replicas with no disk", asyncRows},
		{"get", "One node, against one server", getRows},
		{"pinned", "One node, against one server, each pinned to a core", pinnedRows},
		{"sharded", "Three shards, against twemproxy with asynchronous replicas", shardedRows},
		{"cluster", "The cluster port, against Redis Cluster with asynchronous replicas", clusterRows},
		{"types", "Data types on one node, against one server that syncs each write", typeRows},
		{"values", "Sizes of value on one node, against one server that syncs each write", valueRows},
		{"wide", "Features on one node, against one server that syncs each write", wideRows},
		{"tls", "Three nodes with TLS, against a primary and two replicas that sync each write", tlsRows},
		{"cross", "Three shards, against a primary and two replicas that sync each write", crossShardRows},
		{"ops", "Operations", operationRows},
		{name: "scale", run: scaleRows},
		{name: "failover", run: failoverRows},
		{name: "memory", run: memoryRows},
		{name: "cache", run: cacheRows},
		{"ids", "Ids on one node, against INCR on one server with no disk", idRows},
	}
}

func main() {
	var o options
	cli := kong.Parse(&o, kong.Name("bench"), kong.Description("Measure Flotilla beside Redis and Valkey."))
	dir, err := os.MkdirTemp(o.Dir, "flotilla-bench")
	cli.FatalIfErrorf(err)
	go func() {
		interrupted := make(chan os.Signal, 1)
		signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
		<-interrupted
		_ = os.RemoveAll(dir)
		os.Exit(1) // the harness's children die with this process
	}()
	err = run(&o, dir)
	_ = os.RemoveAll(dir)
	cli.FatalIfErrorf(err)
}

func run(o *options, dir string) error {
	all, err := loadResults(o.Results)
	if err != nil {
		return err
	}
	if !o.PlotOnly {
		err = runSections(o, all, dir)
	}
	if o.Plot != "" {
		err = errors.Join(err, writePlot(o.Plot, all.matching(regexp.MustCompile(o.Rows))))
	}
	return err
}

func runSections(o *options, all *results, dir string) error {
	if err := o.findPrograms(dir); err != nil {
		return err
	}
	fmt.Printf("%d cores; %d keys; %d-byte values; %d clients; medians of %d rounds of %v\n",
		runtime.NumCPU(), o.Keys, valueBytes, defaultClients, o.Rounds, o.Length)
	var failed []string
	ran := false
	for _, section := range sections() {
		b := &bench{scope: &scope{root: dir}, options: o, results: all, section: section.name}
		began := time.Now()
		b.attempt(func() { section.run(b) })
		b.close()
		if b.ran {
			ran = true
			fmt.Printf("(%.0f s)\n", time.Since(began).Seconds())
		}
		if b.Failed() {
			failed = append(failed, section.name)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("rows failed in: %s", strings.Join(failed, ", "))
	}
	if !ran {
		return fmt.Errorf("no row matches %q", o.Rows)
	}
	return nil
}

func (o *options) findPrograms(dir string) (err error) {
	const hint = "%w; conda-forge has the packages redis-server and valkey-server"
	if o.Redis == "" {
		if o.Redis, err = harness.FindRedis(); err != nil {
			return fmt.Errorf(hint, err)
		}
	}
	for _, program := range []string{o.Redis, o.Valkey, o.ValkeyBenchmark} {
		version, err := exec.Command(program, "--version").Output()
		if err != nil {
			return fmt.Errorf(hint, err)
		}
		name, _, _ := strings.Cut(strings.TrimSpace(string(version)), " sha=")
		fmt.Println(name)
	}
	if o.Flotilla == "" {
		o.Flotilla, err = harness.Build(dir)
	}
	return err
}

// row runs measure if the row was asked for, and prints what it returns. The
// section's first row is preceded by heading.
func (b *bench) row(heading, name string, measure func() string) {
	if !regexp.MustCompile(b.Rows).MatchString(b.section + "/" + name) {
		return
	}
	if !b.ran {
		fmt.Printf("\n== %s: %s\n", b.section, heading)
	}
	b.ran = true
	result := "FAILED"
	b.attempt(func() { result = measure() })
	fmt.Printf("%-*s %s\n", nameWidth, name, result)
}
