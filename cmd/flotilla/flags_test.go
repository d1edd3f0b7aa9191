package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/node"
)

// parseServe parses `flotilla serve`, with a redis.conf that holds text.
func parseServe(t *testing.T, text string, flags ...string) (node.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("redis.conf", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var line commandLine
	_, err := newParser(t.Context(), &line).Parse(append([]string{"serve", "--config", "redis.conf"}, flags...))
	return line.Serve.Node, err
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	t.Setenv("FLOTILLA_LISTEN", "2")
	t.Setenv("FLOTILLA_ZONE", "variable")
	c, err := parseServe(t, "port 1\navailability-zone file\nmaxmemory 1k\nmaxmemory 2GB\nrequirepass file", "--zone", "flag", "--password-file", "secret")
	if got, want := fmt.Sprint(c.Zone, " ", c.Listen, " ", c.Memory.Max == 2<<30, c.Password), "flag 127.0.0.1:2 true { secret}"; got != want || err != nil {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestTheFileMayBeNamedByAVariable(t *testing.T) {
	_, _ = parseServe(t, "port 7000")
	t.Setenv("FLOTILLA_CONFIG", "redis.conf")
	var line commandLine
	if _, err := newParser(t.Context(), &line).Parse([]string{"serve"}); err != nil || line.Serve.Node.Listen != "127.0.0.1:7000" {
		t.Errorf("it listens on %s (%v)", line.Serve.Node.Listen, err)
	}
}

func TestAddressesAndTLSOfTheFile(t *testing.T) {
	const files = "tls-cert-file c\ntls-key-file k\ntls-ca-cert-file a\n"
	for text, want := range map[string]string{
		"":                                    "127.0.0.1:6379 {  }",
		"port 7000":                           "127.0.0.1:7000 {  }",
		"bind 127.0.0.1 -::1":                 "127.0.0.1:6379 {  }",
		"bind localhost 192.0.2.1\nport 7000": "192.0.2.1:7000 {  }",
		`bind "::1"`:                          "[::1]:6379 {  }",
		"bind * -::*":                         ":6379 {  }",
		files:                                 "127.0.0.1:6379 {  }",
		files + "tls-port 0":                  "127.0.0.1:6379 {  }",
		files + "port 0\ntls-port 7000":       "127.0.0.1:7000 {c k a}",
		files + "tls-port 1\ntls-auth-clients NO": "127.0.0.1:1 {c k }",
	} {
		if c, err := parseServe(t, text); fmt.Sprint(c.Listen, " ", c.TLS) != want || err != nil {
			t.Errorf("%q gave %s %s (%v), want %s", text, c.Listen, c.TLS, err, want)
		}
	}
}

func TestTheFileNamesWhatItIgnores(t *testing.T) {
	rewritten := fmt.Sprintf("user default on sanitize-payload #%x ~* &* +@all\n", sha256.Sum256([]byte("a b")))
	c, err := parseServe(t, rewritten+"hz 10\nappendonly yes\ndatabases 32\nsave 1 1\nsave 2 2\nrequirepass 'a b'\nnotify-keyspace-events Ex\nserver-threads 2")
	want := "[redis.conf has directives that Flotilla ignores: hz, databases, save, server-threads] map[notify-keyspace-events:xE] a b"
	if got := fmt.Sprint(c.FromConfig.Warnings, c.FromConfig.Settings, " ", c.Password.Text); got != want || err != nil {
		t.Errorf("got %s (%v)", got, err)
	}
}

func TestARefusedFileGetsItsLineAndShowsNoPassword(t *testing.T) {
	const tls = "\ntls-port 7000\ntls-cert-file c\ntls-key-file k\ntls-auth-clients no"
	for text, want := range map[string]string{
		"user alice on >hunter2 ~* +@all":             "ACL SETUSER",
		"user default on >hunter2 ~* +@all":           "ACL SETUSER",
		"user default on nopass ~* +@all -flushall":   "ACL SETUSER",
		"user default off nopass ~* +@all":            "ACL SETUSER",
		"aclfile users.acl":                           "ACL SETUSER",
		"rename-command CONFIG hunter2":               "cannot be renamed",
		"requirpass hunter2":                          "is it `requirepass VALUE`?",
		"requirepass=hunter2":                         "is it `requirepass VALUE`?",
		"requirepass hunter2 # a comment":             "takes one argument",
		"tls-port 7000":                               "needs tls-cert-file",
		"tls-port 1\ntls-cert-file c\ntls-key-file k": "needs tls-ca-cert-file",
		"tls-protocols TLSv1.3" + tls:                 "TLSv1.2",
		"tls-key-file-pass hunter2" + tls:             "cannot honour",
		"port 0":                                      "needs a TCP port",
		"port many":                                   "host:port",
		"maxmemory plenty":                            "plenty",
		"slowlog-max-len -1":                          "must be between",
	} {
		_, err := parseServe(t, text)
		if got := fmt.Sprint(err); !strings.Contains(got, "redis.conf:1: ") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
