// Bench measures Flotilla beside Redis and Valkey on this machine, which must
// run Linux. It builds Flotilla, starts every server itself, drives them in
// alternating rounds with valkey-benchmark (9.1 or later), and prints medians.
//
//	go run ./test/bench
//	go run ./test/bench --rows 'durable|get' --rounds 5 --length 3s
//
// An error reply or a wrong result fails its row, and the exit code is then 1.
package main

import (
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
	Rows   string        `help:"Run the rows whose section/name matches this regular expression. The sections are durable, async, get, pinned, sharded, types, cross, failover, memory, cache and ids."`
	Rounds int           `default:"3" help:"Timed runs of each row on each server."`
	Length time.Duration `default:"1s" help:"Length of a run. Rows of the types section take a quarter of it, and those with WAITAOF a second at least."`
	Keys   int           `default:"1000000" help:"Keys in use, and elements in a large collection. The memory section loads five times as many."`
	Soak   time.Duration `default:"1m" help:"Length of the full load under which elections are counted."`
	Dir    string        `type:"existingdir" help:"Where servers keep their data (default: the temporary directory). Use a real disk."`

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
	section string
	ran     bool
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
	if err := o.findPrograms(dir); err != nil {
		return err
	}
	fmt.Printf("%d cores; %d keys; %d-byte values; %d clients; medians of %d rounds of %v\n",
		runtime.NumCPU(), o.Keys, valueBytes, defaultClients, o.Rounds, o.Length)
	var failed []string
	ran := false
	for _, section := range []struct {
		name string
		run  func(*bench)
	}{
		{"durable", durableRows}, {"async", asyncRows}, {"get", getRows}, {"pinned", pinnedRows}, {"sharded", shardedRows},
		{"types", typeRows}, {"cross", crossShardRows}, {"failover", failoverRows}, {"memory", memoryRows},
		{"cache", cacheRows}, {"ids", idRows},
	} {
		b := &bench{scope: &scope{root: dir}, options: o, section: section.name}
		b.attempt(func() { section.run(b) })
		b.close()
		ran = ran || b.ran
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
