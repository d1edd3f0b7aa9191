package main

import (
	"fmt"
	"os"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/flotilla-cache/flotilla/node"
)

// readRedisConf lets the file of --config stand in for flags that neither the
// command line nor the environment gives. It runs before flags are resolved.
func readRedisConf(line *kong.Context) (node.RedisConf, error) {
	flags := map[string]*kong.Flag{}
	for _, flag := range line.Flags() {
		flags[flag.Name] = flag
	}
	path := line.FlagValue(flags["config"]).(string)
	if path == "" {
		return node.RedisConf{}, nil
	}
	file, err := node.ReadRedisConf(path)
	if err != nil {
		return file, fmt.Errorf("--config: %w", err)
	}
	if line.FlagValue(flags["password-file"]) != "" {
		delete(file.Flags, "password")
	}
	for name, value := range file.Flags {
		flag := flags[name]
		if slices.ContainsFunc(flag.Envs, func(name string) bool { return os.Getenv(name) != "" }) {
			delete(file.Flags, name)
			continue
		}
		// Left to kong, the error would name a flag that nobody typed.
		text := kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: value.Text})
		if err := flag.Mapper.Decode(&kong.DecodeContext{Value: flag.Value, Scan: text}, reflect.New(flag.Target.Type()).Elem()); err != nil {
			return file, fmt.Errorf("--config: %w", value.From.Errorf("%w", err))
		}
	}
	line.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		if value, given := file.Flags[flag.Name]; given {
			return value.Text, nil
		}
		return nil, nil
	}))
	return file, nil
}
