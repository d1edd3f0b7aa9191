package harness

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Redis is a real Redis or Valkey server.
type Redis struct {
	*Process
	Addr string
	Port int
}

// FindRedis returns the first redis-server on PATH that is Redis. Valkey
// installs itself under that name too.
func FindRedis() (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		program := filepath.Join(dir, "redis-server")
		if !filepath.IsAbs(program) {
			continue
		}
		if version, err := exec.Command(program, "--version").Output(); err == nil && strings.HasPrefix(string(version), "Redis") {
			return program, nil
		}
	}
	return "", fmt.Errorf("redis-server, other than Valkey's alias: %w", exec.ErrNotFound)
}

// StartRedis starts a server that keeps nothing on disk unless flags say so, and
// waits until it listens. The command is its path, perhaps behind a launcher.
func StartRedis(t T, command []string, flags ...string) *Redis {
	t.Helper()
	port := FreePorts(t, 1)
	words := slices.Concat(command, []string{
		"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--dir", t.TempDir(), "--save", "", "--appendonly", "no",
		"--loglevel", "warning",
	}, flags)
	server := &Redis{Addr: Loopback(port), Port: port}
	server.Process = Start(t, filepath.Base(command[len(command)-1]), Command(words[0], words[1:]...))
	server.WaitListening(server.Addr)
	return server
}

// Dial connects to the server.
func (r *Redis) Dial() *Conn {
	r.t.Helper()
	return Dial(r.t, r.Addr)
}

// WaitListening waits until the process accepts connections at addr.
func (p *Process) WaitListening(addr string) {
	p.t.Helper()
	p.Await("to listen", func() error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
