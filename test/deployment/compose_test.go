package deployment

import (
	"crypto/rand"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

var dockerHost = flag.String("docker-host", "", "the Docker engine on this machine to test Compose on, such as unix:///var/run/docker.sock")

func TestCompose(t *testing.T) {
	if *dockerHost == "" {
		t.Skip("needs -docker-host")
	}
	port := harness.FreePorts(t, 4)
	words := []string{"env"}
	for i, name := range []string{"1", "2", "3", "HTTP"} {
		words = append(words, fmt.Sprintf("FLOTILLA_PORT_%s=%d", name, port+i))
	}
	words = append(words, "docker", "--host", *dockerHost, "compose", "--project-name", "flotilla-test-"+strings.ToLower(rand.Text()[:8]))
	compose := func(args string) string { return output(t, append(words, strings.Fields(args)...)...) }
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(compose("logs --tail 40"))
		}
		compose("down --volumes")
	})

	compose("up --detach --wait")
	l := startLoad(t, harness.Loopback(port), compose("exec -T flotilla-1 flotilla secret /secrets/password"))
	l.step("kill another node", unnoticed, func() { compose("kill flotilla-2") })
	l.step("start it again", unnoticed, func() { compose("up --detach --wait --no-deps flotilla-2") })
	l.step("kill the clients' node", noticeable, func() {
		compose("kill flotilla-1")
		compose("up --detach --wait --no-deps flotilla-1")
	})
	l.step("down and up", noticeable, func() {
		compose("down")
		compose("up --detach --wait")
	})
	l.finish()
}
