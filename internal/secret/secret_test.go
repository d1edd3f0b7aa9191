package secret

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	source := Source{Flag: "--password", File: filepath.Join(t.TempDir(), "password")}
	for text, want := range map[string]string{
		"open sesame":                 `["open sesame"]`,
		"\ufeffnew\r\n\r\n  old \r\n": `["new" "old"]`,
		"#hash\n":                     `["#hash"]`,
		" \n":                         "is empty",
		"\xff\xfep\x00w\x00":          "not UTF-8",
	} {
		write(t, source.File, text)
		if got := fmt.Sprintf("%q", must(source.Read())); !strings.Contains(got, want) {
			t.Errorf("%q gave %s", text, got)
		}
	}
	source.Value = "hunter2"
	if _, err := source.Read(); err == nil || err.Error() != "give --password or --password-file, not both" {
		t.Error(err)
	}
}

func must(values []string, err error) []string {
	if err != nil {
		return []string{err.Error()}
	}
	return values
}

func TestFollowerTakesOnlySteadyAndValidContent(t *testing.T) {
	source := Source{Flag: "--password", File: filepath.Join(t.TempDir(), "password")}
	var used []string
	var log bytes.Buffer
	follower := source.Follow(func(values []string) error {
		used = append(used, strings.Join(values, "+"))
		return nil
	})
	for _, text := range []string{"s1", "s1", "s1", "s", "s2\ns1", "s2\ns1", "", "", "", "gone", "gone", "s2", "s2"} {
		if write(t, source.File, text); text == "gone" {
			_ = os.Remove(source.File)
		}
		follower.poll(slog.New(slog.NewTextHandler(&log, nil)))
	}
	if got := strings.Join(used, " "); got != "s1 s2+s1 s2" {
		t.Errorf("used %s", got)
	}
	if got := log.String(); strings.Count(got, "WARN") != 2 || strings.Count(got, "reloaded") != 2 || strings.Contains(got, "s2") {
		t.Errorf("logged:\n%s", got)
	}
}

func TestTLSFilesNameTheirFault(t *testing.T) {
	junk := filepath.Join(t.TempDir(), "junk")
	write(t, junk, "not PEM")
	for files, want := range map[TLSFiles]string{
		{Cert: junk}:                  "go together",
		{CA: junk}:                    "--tls-ca needs",
		{Cert: junk, Key: junk + "x"}: "--tls-key: open",
		{Cert: junk, Key: junk}:       "failed to find any PEM data",
	} {
		if _, err := files.Server(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", files, err)
		}
	}
}
