package redisconf

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func write(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRead(t *testing.T) {
	write(t, map[string]string{
		"redis.conf": "\ufeff# it's a comment\r\n\r\n  MaxMemory\t2GB \r\ninclude extra-*.conf\r\ninclude none/*.conf\nrequirepass \"a \\\"b\\x21\"\nsave ''",
		// As PowerShell redirects it.
		"extra-1.conf": "\xff\xfeh\x00z\x00 \x005\x00\r\x00\n\x00",
		"extra-2.conf": "bind 127.0.0.1 -::1\n",
	})
	directives, err := Read("redis.conf")
	want := `[{"maxmemory" ["2GB"] "redis.conf:3"} {"hz" ["5"] "extra-1.conf:1"} {"bind" ["127.0.0.1" "-::1"] "extra-2.conf:1"} ` +
		`{"requirepass" ["a \"b!"] "redis.conf:6"} {"save" [""] "redis.conf:7"}]`
	if got := fmt.Sprintf("%q", directives); got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestErrorsSayWhereAndShowNoArgument(t *testing.T) {
	for text, want := range map[string]string{
		"\nrequirepass \"hunter2": "redis.conf:2: unbalanced quotes",
		"include":                 "redis.conf:1: include: takes one path",
		"include gone.conf":       "redis.conf:1: include: open gone.conf",
		"include loop.conf":       "loop.conf:1: include: redis.conf includes itself",
	} {
		write(t, map[string]string{"redis.conf": text, "loop.conf": "include redis.conf"})
		if _, err := Read("redis.conf"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
