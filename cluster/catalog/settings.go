package catalog

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// Setting is a parameter of CONFIG.
type Setting struct {
	Name    string
	Default string
	// Parse checks a value and returns its usual spelling. It is nil for a
	// parameter that only states a fact.
	Parse func(string) (string, error)
}

const (
	notificationsSetting = "notify-keyspace-events"
	busyThresholdSetting = "busy-reply-threshold"
	trackedKeysSetting   = "tracking-table-max-keys"
)

// currentName turns an old name of a parameter, which Redis still takes, into
// the one under which it is kept.
func currentName(name string) string {
	if name = strings.ToLower(name); name == "lua-time-limit" {
		return busyThresholdSetting
	}
	return strings.Replace(name, "-ziplist-", "-listpack-", 1)
}

// Settings lists every parameter.
func Settings() []Setting {
	return slices.Concat(activeSettings(), clientSettings(), monitoringSettings(), InertSettings())
}

func activeSettings() []Setting {
	return []Setting{
		{notificationsSetting, "", func(text string) (string, error) {
			n, err := ParseNotifications(text)
			return n.String(), err
		}},
		{MaxMemory, "0", byteCount},
		{MaxMemoryPolicy, keyspace.NoEviction.String(), parsePolicy},
		{busyThresholdSetting, "5000", integerIn(0, math.MaxInt64)},
		{"lua-time-limit", "5000", integerIn(0, math.MaxInt64)},
		{trackedKeysSetting, "1000000", integerIn(0, math.MaxInt64)},
		{"databases", strconv.Itoa(keyspace.Databases), nil},
		{"appendonly", "yes", nil},
		{"appendfsync", "always", nil},
		{"save", "", nil},
		{"cluster-enabled", "no", nil},
		{"bind", "127.0.0.1", nil},
		{"port", "6379", nil},
	}
}

func findSetting(name string) (Setting, bool) {
	all, name := Settings(), currentName(name)
	if i := slices.IndexFunc(all, func(s Setting) bool { return s.Name == name }); i >= 0 {
		return all[i], true
	}
	return Setting{}, false
}

// Setting returns the value of a parameter that Settings lists.
func (v *View) Setting(name string) string {
	name = currentName(name)
	if value, set := v.state.Table(SettingsTable).Get(name); set {
		return string(value)
	}
	if value, given := v.start[name]; given {
		return value
	}
	setting, _ := findSetting(name)
	return setting.Default
}

// number returns a parameter that was checked to be an integer when it was set.
func (v *View) number(name string) int64 {
	n, _ := strconv.ParseInt(v.Setting(name), 10, 64)
	return n
}

// applySettings works out the fields that are read too often to parse each time.
func (v *View) applySettings() {
	v.Policy, _ = keyspace.ParsePolicy(v.Setting(MaxMemoryPolicy))
	v.Clients = v.clientLimits()
	v.Notifications, _ = ParseNotifications(v.Setting(notificationsSetting))
	v.Monitoring = v.monitoring()
	v.BusyThresholdMillis, v.MaxTrackedKeys = v.number(busyThresholdSetting), v.number(trackedKeysSetting)
}

// Set changes parameters, given as names and values in turn, all or none. A fact
// may be set only to what fact says it is on this node. Its errors are replies.
func (c *Catalog) Set(pairs []string, fact func(name string) string) error {
	var changes []meta.Change
	seen := map[string]bool{}
	for pair := range slices.Chunk(pairs, 2) {
		setting, known := findSetting(pair[0])
		if !known {
			return fmt.Errorf("ERR Unknown option or number of arguments for CONFIG SET - '%s'", pair[0])
		}
		if setting.Parse == nil {
			setting.Default = fact(setting.Name)
		}
		value, err := setting.check(pair[1])
		if seen[setting.Name] {
			err = errors.New("duplicate parameter")
		}
		if err != nil {
			return fmt.Errorf("ERR CONFIG SET failed (possibly related to argument '%s') - %w", pair[0], err)
		}
		if seen[setting.Name] = true; setting.Parse != nil {
			changes = append(changes, meta.Put(SettingsTable, setting.Name, []byte(value)))
		}
		if setting.Name == MaxMemory {
			changes = append(changes, meta.Clear(NewerMaxMemoryTable))
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return c.Update(changes...)
}

// check lets a fact be set to what it is.
func (s Setting) check(value string) (string, error) {
	if s.Parse != nil {
		return s.Parse(value)
	}
	if !strings.EqualFold(value, s.Default) {
		return "", errors.New("can't set immutable config")
	}
	return s.Default, nil
}
