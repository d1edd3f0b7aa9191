//go:build browser

package monitoring

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the dashboard")

type page struct {
	*harness.Browser
	t *testing.T
}

// await waits until the text of an element matches a pattern.
func (p page) await(selector, pattern string, meanwhile ...func()) {
	p.t.Helper()
	harness.Eventually(p.t, selector+" to match "+pattern, func() error {
		for _, work := range meanwhile {
			work()
		}
		if text := p.Eval(fmt.Sprintf("document.querySelector(%q)?.innerText", selector)); !regexp.MustCompile(pattern).MatchString(text) {
			return fmt.Errorf("it says %q", text)
		}
		return nil
	})
}

func (p page) expect(expression, want string) {
	p.t.Helper()
	if got := p.Eval(expression); got != want {
		p.t.Errorf("%s is %s, want %s", expression, got, want)
	}
}

// checkLayout checks that nothing sticks out at the side, on a desk or on a phone.
func (p page) checkLayout(state string) {
	p.t.Helper()
	for _, width := range []int{360, 1280} {
		p.Resize(width, 600)
		p.expect("document.documentElement.scrollWidth", strconv.Itoa(width))
		if *screenshots != "" {
			height, _ := strconv.Atoi(p.Eval("document.documentElement.scrollHeight"))
			p.Resize(width, height)
			check(p.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprint(state, "-", width, ".png")), p.Screenshot(), 0o644))
		}
	}
}

func TestTheDashboardSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	const markup = `<img/src=x/onerror=document.body.remove()><b>&amp;`
	cluster := harness.NewCluster(t, harness.Patient(3))
	cluster.Nodes[2].Name = markup
	for i, zone := range []string{"east", "west", "<i>north</i>"} {
		cluster.Nodes[i].Start("--zone", zone)
	}
	keys, node := cluster.WaitSettled().Keys("private"), cluster.Nodes[0]
	conn := node.Dial()
	conn.SetAll(keys, "value")
	read := func() {
		conn.ExpectAll(keys, "value")
		conn.Expect("(nil)", "GET", "missing")
	}

	p := page{harness.StartBrowser(t), t}
	p.Open("http://" + node.HTTPAddr)
	p.await("#verdict", `Healthy\s+3 of 3 nodes up · 3 shards · 3 keys`)
	p.await("#throughput .reading", `^[1-9].*commands/s`, read)
	p.await("#latency .reading", `^\d.*s\s*p99`, read)
	p.await("#hit-rate .reading", `^[678]\d(\.\d)?%`, read)
	p.await("#memory .reading", `^\d.*B`)
	p.await("#zones", `(?s)<i>north</i>.*`+regexp.QuoteMeta(markup)+`.*east.*n1.*west.*n2`)
	p.expect("document.querySelectorAll('#slot-map > div:not(.moving)').length", "3")
	p.checkLayout("healthy")

	cluster.Nodes[2].Kill()
	p.await("#verdict", `(?s)Degraded\s+2 of 3 nodes up.*`+regexp.QuoteMeta(markup)+` is down.*Start it again`)
	p.await(".node.down", regexp.QuoteMeta(markup))
	p.checkLayout("degraded")

	cluster.Nodes[1].Kill()
	p.await("#verdict", `(?s)Unavailable.*100% of the slots are not served`)
	p.expect("document.querySelectorAll('#slot-map .leaderless').length", "3")
	p.checkLayout("unavailable")

	p.expect("document.querySelectorAll('main img, main b, main i').length", "0")
	p.expect("document.body.innerText.includes('private')", "false")
	p.expect("performance.getEntriesByType('resource').every((r) => r.name.startsWith(location.origin))", "true")
	if complaints := p.Complaints(); len(complaints) > 0 {
		t.Errorf("the console has %q", complaints)
	}

	node.Kill()
	p.await("#verdict", `(?s)No status.*This node does not answer`)
}
