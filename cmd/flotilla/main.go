// Flotilla is a distributed cache that Redis clients take for one Redis.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
)

// Exit codes other than zero.
const (
	exitFailure = 1
	exitUsage   = 2
)

// release is set by the linker in a released binary.
var release string

type commandLine struct {
	Dev     devCommand     `cmd:"" help:"Run a whole cluster in this process, to try it out or develop against."`
	Serve   serveCommand   `cmd:"" help:"Run one node."`
	Proxy   proxyCommand   `cmd:"" help:"Run a node that holds no data, as a sidecar or in a tier of its own."`
	Status  statusCommand  `cmd:"" help:"Show the nodes and shards of a cluster, and what is wrong with it."`
	Remove  removeCommand  `cmd:"" help:"Drain a node and take it out of its cluster."`
	Recover recoverCommand `cmd:"" help:"Rebuild a cluster from its survivors, after a majority is lost for good."`
	Import  importCommand  `cmd:"" help:"Load an RDB file, a backup, or a live Redis or Valkey into a cluster."`
	Backup  backupCommand  `cmd:"" help:"Write a cluster's data to an RDB file."`
	Ready   readyCommand   `cmd:"" help:"Exit with 0 if a node is ready for clients, as a container's health check."`
	Secret  secretCommand  `cmd:"" help:"Print the secret in a file, after making a random one if there is no such file."`

	Version kong.VersionFlag `env:"-" help:"Print the version."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once

	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := newParser(ctx, new(commandLine)).Parse(args)
	if err != nil {
		exit(exitUsage, err)
	}
	if err := command.Run(); err != nil {
		exit(exitFailure, err)
	}
}

func newParser(ctx context.Context, line *commandLine) *kong.Kong {
	return kong.Must(line,
		kong.Name("flotilla"),
		kong.Description("A distributed cache that Redis clients take for one Redis."),
		kong.DefaultEnvars("FLOTILLA"),
		kong.Vars{"version": "flotilla " + version()},
		kong.BindFor(ctx),
		kong.PostBuild(trimProxyFlags),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 120}),
	)
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, "flotilla:", strings.ReplaceAll(err.Error(), "\n", "; "))
	os.Exit(code)
}

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}
