package node

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/flotilla-cache/flotilla/cluster/catalog"
	"github.com/flotilla-cache/flotilla/internal/redisconf"
)

// RedisConf is what a redis.conf means to a node.
type RedisConf struct {
	// Flags holds values by the names of flags. A flag or a variable wins over them.
	Flags map[string]FlagValue
	// Settings are parameters of CONFIG SET that no flag gives.
	Settings catalog.Start
	// Warnings say what the node does not do as the file asks.
	Warnings []string
}

// FlagValue is a flag's value, and the directive that it came from.
type FlagValue struct {
	Text string
	From redisconf.Directive
}

// ReadRedisConf reads a file. It refuses one that asks for a protection which the
// node would not give.
func ReadRedisConf(path string) (RedisConf, error) {
	directives, err := redisconf.Read(path)
	if err != nil {
		return RedisConf{}, err
	}
	t := translation{RedisConf{Flags: map[string]FlagValue{}, Settings: catalog.Start{}}, map[string]redisconf.Directive{}, nil}
	for _, d := range directives {
		t.left[d.Name] = d // as in Redis, the last one counts
	}
	for _, d := range directives {
		t.fail(t.checkSecurity(d))
	}
	t.translateAddress()
	t.translateDir()
	for name, flag := range map[string]string{
		"requirepass": "password", "maxmemory": "maxmemory", "maxmemory-policy": "maxmemory-policy",
		"loglevel": "log-level", "availability-zone": "zone",
	} {
		t.give(flag, name)
	}
	t.translateSettings()
	var ignored []string
	for _, d := range directives {
		if _, isLeft := t.left[d.Name]; isLeft && !slices.Contains(ignored, d.Name) {
			ignored = append(ignored, d.Name)
		}
	}
	if len(ignored) > 0 {
		t.Warnings = append(t.Warnings, fmt.Sprintf("%s has directives that Flotilla ignores: %s", path, strings.Join(ignored, ", ")))
	}
	return t.RedisConf, t.err
}

type translation struct {
	RedisConf
	// left holds the directives that have yet to be given a meaning.
	left map[string]redisconf.Directive
	err  error
}

func (t *translation) fail(err error) { t.err = cmp.Or(t.err, err) }

// take returns the one argument of a directive, which is empty if the file lacks it.
func (t *translation) take(name string) FlagValue {
	d, found := t.left[name]
	if !found {
		return FlagValue{}
	}
	if delete(t.left, name); len(d.Args) != 1 {
		t.fail(d.Errorf("takes one argument, not %d: quote one that has spaces, and give a comment a line of its own", len(d.Args)))
		return FlagValue{}
	}
	return FlagValue{d.Args[0], d}
}

func (t *translation) give(flag, name string) {
	if value := t.take(name); value.Text != "" {
		t.Flags[flag] = value
	}
}

func (t *translation) checkSecurity(d redisconf.Directive) error {
	switch d.Name {
	case "user":
		if !isUsualDefaultUser(d.Args, strings.Join(t.left["requirepass"].Args, " ")) {
			return d.Errorf("the cluster keeps its users itself: remove the line, and run it once as ACL SETUSER")
		}
		delete(t.left, d.Name)
	case "aclfile":
		return d.Errorf("the cluster keeps its users itself: remove the line, and run each line of that file once as ACL SETUSER")
	case "rename-command":
		return d.Errorf("commands cannot be renamed: remove the line, and take the command away with ACL SETUSER default -COMMAND")
	default:
		// Redis would not start with a slip of the pen, which here would go without its protection.
		for _, meant := range []string{"requirepass", "rename-command", "aclfile", "tls-port"} {
			if word, _, _ := strings.Cut(d.Name, "="); d.Name != meant && levenshtein.ComputeDistance(word[:min(len(word), 40)], meant) <= 2 {
				return fmt.Errorf("%s: there is no such directive: is it `%s VALUE`?", d.Place, meant)
			}
		}
	}
	return nil
}

// isUsualDefaultUser recognizes the line that CONFIG REWRITE adds to a file, which
// says no more than requirepass does.
func isUsualDefaultUser(args []string, password string) bool {
	login := []string{"nopass"}
	if password != "" {
		login = []string{">" + password, fmt.Sprintf("#%x", sha256.Sum256([]byte(password)))}
	}
	if len(args) == 0 || args[0] != "default" {
		return false
	}
	rules := slices.Clone(args[1:])
	for _, spellings := range [][]string{{"on"}, login, {"~*", "allkeys"}, {"+@all", "allcommands"}} {
		before := len(rules)
		if rules = slices.DeleteFunc(rules, func(rule string) bool { return slices.Contains(spellings, rule) }); len(rules) == before {
			return false
		}
	}
	return !slices.ContainsFunc(rules, func(rule string) bool { return rule != "&*" && rule != "allchannels" && rule != "sanitize-payload" })
}

// translateAddress keeps to TLS if the file has a port for it.
func (t *translation) translateAddress() {
	port := t.take("tls-port")
	if port.Text != "" && port.Text != "0" {
		t.translateTLS(port.From)
		if slices.Equal(t.left["port"].Args, []string{"0"}) {
			delete(t.left, "port")
		}
	} else if port = t.take("port"); port.Text == "0" {
		t.fail(port.From.Errorf("Flotilla needs a TCP port, and has no Unix socket"))
	}
	host := "127.0.0.1"
	if bind, found := t.left["bind"]; found {
		delete(t.left, "bind")
		if host = t.chooseHost(bind); port.Text == "" {
			port = FlagValue{"6379", bind}
		}
	}
	if port.Text != "" {
		t.Flags["listen"] = FlagValue{net.JoinHostPort(host, port.Text), port.From}
	}
}

// chooseHost picks the one address that a node listens on: the first that other
// machines can reach, as those clients could not do without it.
func (t *translation) chooseHost(bind redisconf.Directive) string {
	var hosts []string
	for _, arg := range strings.Fields(strings.Join(bind.Args, " ")) {
		if host := strings.TrimPrefix(arg, "-"); host == "*" || host == "::*" || net.ParseIP(host).IsUnspecified() {
			return ""
		} else if host != "" {
			hosts = append(hosts, host)
		}
	}
	if len(hosts) == 0 {
		t.fail(bind.Errorf("names no address"))
		return ""
	}
	chosen := hosts[max(slices.IndexFunc(hosts, func(host string) bool { return host != "localhost" && !net.ParseIP(host).IsLoopback() }), 0)]
	if len(hosts) > 1 {
		t.Warnings = append(t.Warnings, fmt.Sprintf("%s: of the addresses of bind, only %s is used", bind.Place, chosen))
	}
	return chosen
}

func (t *translation) translateTLS(port redisconf.Directive) {
	t.give("tls-cert", "tls-cert-file")
	t.give("tls-key", "tls-key-file")
	if t.Flags["tls-cert"].Text == "" || t.Flags["tls-key"].Text == "" {
		t.fail(port.Errorf("needs tls-cert-file and tls-key-file"))
	}
	switch asked := t.take("tls-auth-clients"); strings.ToLower(asked.Text) {
	case "no", "optional":
	case "yes", "":
		if t.give("tls-ca", "tls-ca-cert-file"); t.Flags["tls-ca"].Text == "" {
			t.fail(port.Errorf("needs tls-ca-cert-file to check clients' certificates, or else tls-auth-clients no"))
		}
	default:
		t.fail(asked.From.Errorf("must be yes, no or optional"))
	}
	if protocols := t.take("tls-protocols"); protocols.Text != "" && !strings.Contains(strings.ToLower(protocols.Text), "tlsv1.2") {
		t.fail(protocols.From.Errorf("Flotilla accepts both TLSv1.2 and TLSv1.3"))
	}
	for _, name := range []string{"tls-ciphers", "tls-ciphersuites", "tls-key-file-pass", "tls-auth-clients-user"} {
		if d, found := t.left[name]; found && strings.Join(d.Args, "") != "" && !slices.Equal(d.Args, []string{"off"}) {
			t.fail(d.Errorf("Flotilla cannot honour it: it uses Go's ciphers and an unencrypted key, and users sign in by password"))
		}
	}
}

// translateDir keeps to the disk that was chosen for Redis, but apart from its files.
func (t *translation) translateDir() {
	dir := t.take("dir")
	if dir.Text == "" {
		return
	}
	t.Flags["data-dir"] = FlagValue{filepath.Join(dir.Text, "flotilla-data"), dir.From}
	dump := filepath.Join(dir.Text, cmp.Or(strings.Join(t.left["dbfilename"].Args, " "), "dump.rdb"))
	if _, err := os.Stat(dump); err == nil {
		t.Warnings = append(t.Warnings, dump+" is not loaded at start: `flotilla import` loads it")
	}
}

// translateSettings leaves, as ignored, what has no effect and each fact that the
// file disagrees with.
func (t *translation) translateSettings() {
	for _, setting := range catalog.Settings() {
		if slices.ContainsFunc(catalog.InertSettings(), func(inert catalog.Setting) bool { return inert.Name == setting.Name }) {
			continue
		}
		d, found := t.left[setting.Name]
		if text := strings.Join(d.Args, " "); found && setting.Parse != nil {
			value, err := setting.Parse(text)
			if t.Settings[setting.Name] = value; err != nil {
				t.fail(d.Errorf("%w", err))
			}
		} else if !strings.EqualFold(text, setting.Default) {
			continue
		}
		delete(t.left, setting.Name)
	}
}
