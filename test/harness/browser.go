package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
)

// Browser is a headless Chromium, driven through chromedriver. Both come from PATH.
type Browser struct {
	t       T
	session string // its URL
}

// StartBrowser starts a browser that can find no host but 127.0.0.1.
func StartBrowser(t T) *Browser {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v", err)
	}
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--hide-scrollbars", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(),
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // it does not start as root otherwise
	}
	port := FreePorts(t, 1)
	Start(t, "chromedriver", Command("chromedriver", fmt.Sprint("--port=", port))).WaitListening(Loopback(port))
	b := &Browser{t, "http://" + Loopback(port) + "/session"}
	var session struct{ SessionID string }
	b.post("", object{"capabilities": object{"alwaysMatch": object{"goog:chromeOptions": object{"binary": chromium, "args": flags}}}}, &session)
	b.session += "/" + session.SessionID
	t.Cleanup(func() { b.call(http.MethodDelete, "", object{}, nil) })
	return b
}

type object = map[string]any

func (b *Browser) post(path string, request object, value any) {
	b.t.Helper()
	b.call(http.MethodPost, path, request, value)
}

func (b *Browser) call(method, path string, request object, value any) {
	b.t.Helper()
	if err := exchange(method, b.session+path, request, value); err != nil {
		b.t.Fatalf("chromedriver %s: %v", path, err)
	}
}

func exchange(method, url string, body object, value any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, url, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %.500s", response.Status, text)
	}
	return json.NewDecoder(response.Body).Decode(&struct{ Value any }{value})
}

// Open loads a page.
func (b *Browser) Open(url string) { b.post("/url", object{"url": url}, nil) }

// Eval returns the value of a JavaScript expression, as text.
func (b *Browser) Eval(expression string) (text string) {
	b.t.Helper()
	b.post("/execute/sync", object{"script": "return String(" + expression + ")", "args": []string{}}, &text)
	return text
}

// Resize sets the size of the page's view.
func (b *Browser) Resize(width, height int) {
	size := object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}
	b.post("/goog/cdp/execute", object{"cmd": "Emulation.setDeviceMetricsOverride", "params": size}, nil)
}

// Screenshot returns the view as a PNG.
func (b *Browser) Screenshot() []byte {
	var shot struct{ Data []byte }
	b.post("/goog/cdp/execute", object{"cmd": "Page.captureScreenshot", "params": object{}}, &shot)
	return shot.Data
}

// Complaints returns the errors and warnings that the console has had since the last call.
func (b *Browser) Complaints() (messages []string) {
	var entries []struct{ Message string }
	b.post("/se/log", object{"type": "browser"}, &entries)
	for _, entry := range entries {
		messages = append(messages, entry.Message)
	}
	return messages
}
