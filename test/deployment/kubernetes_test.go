package deployment

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

var (
	kubeContext = flag.String("kube-context", "", "the Kubernetes cluster to test the chart on, whose ClusterIPs this machine must reach")
	image       = flag.String("image", "flotilla:local", "the image for -kube-context, as repository:tag")
)

// release is an installation of the chart, in a namespace of its own.
type release struct {
	t         *testing.T
	namespace string
}

func install(t *testing.T, flags string) *release {
	if *kubeContext == "" {
		t.Skip("needs -kube-context")
	}
	r := &release{t, "flotilla-test-" + strings.ToLower(rand.Text()[:8])}
	r.kubectl("create namespace " + r.namespace)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.kubectl("get pods"), r.kubectl("logs --selector app.kubernetes.io/instance=flotilla --prefix --tail 40 --ignore-errors"))
		}
		r.helm("uninstall flotilla --ignore-not-found")
		r.kubectl("delete --wait=false namespace " + r.namespace)
	})
	r.kubectl("label namespace " + r.namespace + " pod-security.kubernetes.io/enforce=restricted")
	colon := strings.LastIndex(*image, ":")
	r.helm(fmt.Sprintf("install flotilla deploy/helm/flotilla --wait --set image.repository=%s --set-string image.tag=%s --set resources.requests.cpu=100m %s",
		(*image)[:colon], (*image)[colon+1:], flags))
	r.awaitSettled(3)
	return r
}

func (r *release) kubectl(args string) string {
	r.t.Helper()
	return output(r.t, append([]string{"kubectl", "--context", *kubeContext, "--namespace", r.namespace}, strings.Fields(args)...)...)
}

func (r *release) helm(args string) {
	r.t.Helper()
	output(r.t, append([]string{"helm", "--kube-context", *kubeContext, "--namespace", r.namespace}, strings.Fields(args)...)...)
}

func (r *release) startLoad() *load {
	address := net.JoinHostPort(r.kubectl("get service flotilla --output jsonpath={.spec.clusterIP}"), "6379")
	return startLoad(r.t, address, r.kubectl("get secret flotilla --output go-template={{.data.password|base64decode}}"))
}

// awaitSettled waits until there are just so many pods, all ready, and they are the members.
func (r *release) awaitSettled(pods int) {
	r.t.Helper()
	harness.Eventually(r.t, "the pods", func() error {
		time.Sleep(time.Second)
		const describe = `jsonpath={.items[*].metadata.deletionTimestamp}{.items[*].status.containerStatuses[0].ready}`
		states := r.kubectl("get pods --selector app.kubernetes.io/name=flotilla --output " + describe)
		if !slices.Equal(strings.Fields(states), slices.Repeat([]string{"true"}, pods)) {
			return fmt.Errorf("their readiness is %q", states)
		}
		return nil
	})
	harness.Eventually(r.t, "the cluster to settle", func() error {
		time.Sleep(time.Second)
		var status harness.Status
		text := r.kubectl("exec flotilla-0 -- flotilla status --json")
		if check(r.t, json.Unmarshal([]byte(text), &status)); !status.Settled || len(status.Nodes) != pods {
			return errors.New(text)
		}
		return nil
	})
}

func (r *release) restart() {
	r.kubectl("rollout restart statefulset flotilla")
	r.kubectl("rollout status statefulset flotilla --timeout 5m")
	r.awaitSettled(3)
}

// lives identifies the processes of the first three pods.
func (r *release) lives() string {
	return r.kubectl("get pods flotilla-0 flotilla-1 flotilla-2 --output jsonpath={.items[*].status.containerStatuses[0].containerID}")
}

func TestKubernetes(t *testing.T) {
	r := install(t, "--set backup.enabled=true")
	l := r.startLoad()
	l.step("a rolling restart", unnoticed, r.restart)
	l.step("delete a pod", unnoticed, func() {
		r.kubectl("delete pod flotilla-1")
		r.awaitSettled(3)
	})
	l.step("delete a pod and its volume", unnoticed, func() {
		r.kubectl("delete --wait=false persistentvolumeclaim data-flotilla-0")
		r.kubectl("delete pod flotilla-0")
		r.awaitSettled(3)
	})
	l.step("delete all pods", noticeable, func() {
		r.kubectl("delete pods --all")
		r.awaitSettled(3)
	})

	lives := r.lives()
	scale := func(how string, counts []int, do func(count string)) {
		for _, count := range counts {
			l.step(fmt.Sprint("scale to ", count, " by ", how), unnoticed, func() {
				do(fmt.Sprint(count))
				r.awaitSettled(count)
			})
		}
	}
	scale("helm", []int{6, 3, 6, 3}, func(count string) {
		r.helm("upgrade flotilla deploy/helm/flotilla --reuse-values --set replicaCount=" + count)
	})
	scale("kubectl", []int{6, 3, 6}, func(count string) { r.kubectl("scale statefulset flotilla --replicas " + count) })
	if r.lives() != lives {
		t.Error("scaling restarted other pods")
	}

	l.step("a backup", unnoticed, func() {
		r.kubectl("create job now --from cronjob/flotilla-backup")
		r.kubectl("wait job now --for condition=complete --timeout 2m")
		t.Log(r.kubectl("logs job/now"))
	})
	l.finish()
}

func TestKubernetesCache(t *testing.T) {
	r := install(t, "--values deploy/helm/flotilla/values-cache.yaml --set clusterPort.enabled=true,sentinelPort.enabled=true")
	l := r.startLoad()
	l.step("a rolling restart", unnoticed, r.restart)
	l.finish()
}
