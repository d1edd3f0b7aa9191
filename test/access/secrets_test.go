package access

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

// newCertificate returns one for 127.0.0.1 that is its own authority.
func newCertificate(t *testing.T, serial int64) (certificate, key string) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	check(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}))
}

func trusting(certificates ...string) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AppendCertsFromPEM([]byte(strings.Join(certificates, "")))
	return config
}

func dialTLS(t *testing.T, address string, config *tls.Config) *harness.Conn {
	t.Helper()
	conn := harness.Dial(t, address)
	conn.Conn = tls.Client(conn.Conn, config)
	return conn
}

func TestPasswordSecretAndCertificateRotateUnderLoad(t *testing.T) {
	t.Parallel()
	oldCert, oldKey := newCertificate(t, 1)
	newCert, newKey := newCertificate(t, 2)
	passwords, secrets, cert, key := newFile(t, "old-password\n"), newFile(t, "old-secret\n"), newFile(t, oldCert), newFile(t, oldKey)
	cluster := harness.NewCluster(t, harness.Patient(3, "--password-file", passwords, "--cluster-secret-file", secrets, "--tls-cert", cert, "--tls-key", key))
	for _, node := range cluster.Nodes {
		node.Start()
	}
	config, password := trusting(oldCert, newCert), "old-password"
	logIn := func(node *harness.Node) *harness.Conn {
		conn := dialTLS(t, node.Addr, config)
		conn.Expect("OK", "AUTH", password)
		return conn
	}
	var stop atomic.Bool
	var rounds [3]atomic.Int64
	var load sync.WaitGroup
	defer load.Wait()
	defer stop.Store(true)
	for i, node := range cluster.Nodes {
		node.AwaitLog("serving clients", 1)
		conn := logIn(node)
		load.Go(func() {
			for n := int64(0); !stop.Load(); n = rounds[i].Add(1) {
				if reply, err := conn.Do("INCR", fmt.Sprint(node.Name, ":", n%16)); err != nil || reply.Int != n/16+1 {
					t.Errorf("INCR %d at %s gave %q, %v", n, node.Name, reply.Raw, err)
					return
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	reloads := map[string]int{}
	rotate := func(flag, path, content string) {
		rewrite(t, path, content)
		reloads[flag]++
		for i, node := range cluster.Nodes {
			node.AwaitLog("reloaded "+flag, reloads[flag])
			logIn(node).Must("INCR", "newcomers")
			goal := rounds[i].Load() + 16
			harness.Eventually(t, "the load to go on", func() error {
				if rounds[i].Load() < goal && !t.Failed() {
					return errors.New("it has not")
				}
				return nil
			})
		}
	}
	logIn(cluster.Nodes[0]).Must("MGET", "a", "b", "c")
	rotate("--password-file", passwords, "old-password\r\nnew-password\r\n")
	password = "new-password"
	rotate("--password-file", passwords, "new-password\n")
	for _, content := range []string{"old-secret\nnew-secret\n", "new-secret\nold-secret\n", "new-secret\n"} {
		rotate("--cluster-secret-file", secrets, content)
	}
	rewrite(t, key, newKey)
	rotate("--tls-cert", cert, newCert)
	stop.Store(true)
	load.Wait()

	node := cluster.Nodes[0]
	config = trusting(newCert)
	dialTLS(t, node.Addr, config).ExpectError("WRONGPASS", "AUTH", "old-password")
	node.Dial().ExpectError("speaks TLS", "PING")
	node.Kill()
	node.Start()
	node.AwaitLog("serving clients", 1)
	conn, large := logIn(node), strings.Repeat("0123456789", 1<<20)
	conn.Expect("OK", "SET", "large", large)
	conn.Expect(large, "GET", "large")
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config}}).Get("https://" + node.HTTPAddr + "/healthz")
	check(t, err)
	check(t, response.Body.Close())
	if output, code := harness.Run(t, harness.Command(harness.Binary(t), "status", "--addr", node.Addr, "--tls-ca", cert, "--password-file", passwords)); !strings.Contains(output, "n3") {
		t.Errorf("flotilla status exited with %d: %s", code, output)
	}
}

func TestAnAuthorityMakesClientsShowACertificate(t *testing.T) {
	t.Parallel()
	serverCert, serverKey := newCertificate(t, 1)
	clientCert, clientKey := newCertificate(t, 2)
	node := harness.NewCluster(t, harness.Patient(1)).Nodes[0]
	node.Start("--tls-cert", newFile(t, serverCert), "--tls-key", newFile(t, serverKey), "--tls-ca", newFile(t, clientCert))
	node.AwaitLog("serving clients", 1)
	showing := func(cert, key string) *harness.Conn {
		config := trusting(serverCert)
		if pair, err := tls.X509KeyPair([]byte(cert), []byte(key)); err == nil {
			config.Certificates = []tls.Certificate{pair}
		}
		return dialTLS(t, node.Addr, config)
	}
	for _, stranger := range []*harness.Conn{showing("", ""), showing(serverCert, serverKey)} {
		if _, err := stranger.Do("PING"); err == nil {
			t.Error("a client got in without the authority's certificate")
		}
	}
	listener := showing(clientCert, clientKey)
	listener.Must("SUBSCRIBE", "news")
	showing(clientCert, clientKey).Expect("1", "PUBLISH", "news", "hello")
	if reply, err := listener.Receive(); harness.Format(reply) != "[message news hello]" {
		t.Errorf("the subscriber got %q, %v", reply.Raw, err)
	}
}

// capture records all that passes through its relays.
type capture struct {
	mu    sync.Mutex
	bytes []byte
}

func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bytes = append(c.bytes, data...)
	return len(data), nil
}

func (c *capture) shows(text string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Contains(c.bytes, []byte(text))
}

// relay passes TCP and UDP on to target, and returns its own address.
func (c *capture) relay(t *testing.T, target string) string {
	address := harness.Loopback(harness.FreePorts(t, 1))
	listener, err := net.Listen("tcp", address)
	check(t, err)
	packets, err := net.ListenPacket("udp", address)
	check(t, err)
	t.Cleanup(func() { _, _ = listener.Close(), packets.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, io.TeeReader(from, c))
		_ = to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", target); err == nil {
				go pipe(far, near)
				go pipe(near, far)
			} else {
				_ = near.Close()
			}
		}
	}()
	go func() {
		to, _ := net.ResolveUDPAddr("udp", target)
		for packet := make([]byte, 1<<16); ; {
			n, _, err := packets.ReadFrom(packet)
			if err != nil {
				return
			}
			_, _ = c.Write(packet[:n])
			_, _ = packets.WriteTo(packet[:n], to)
		}
	}()
	return address
}

func TestTheSecretHidesPeerTrafficAndKeepsStrangersOut(t *testing.T) {
	t.Parallel()
	for _, secret := range []string{"", "the-cluster-secret"} {
		var traffic capture
		cluster := harness.NewCluster(t, harness.Steady(2, "--cluster-secret", secret))
		for _, node := range cluster.Nodes {
			node.Advertise = traffic.relay(t, node.PeerAddr)
		}
		cluster.Start()
		listener, conn := cluster.Nodes[1].Dial(), cluster.Nodes[0].Dial()
		listener.Must("SUBSCRIBE", "plain-channel")
		conn.Expect("OK", "SET", "plain-key", "plain-value")
		conn.Expect("1", "PUBLISH", "plain-channel", "plain-message")
		_, err := listener.Receive()
		check(t, err)
		for _, text := range []string{"plain-key", "plain-value", "plain-channel", "plain-message"} {
			if traffic.shows(text) != (secret == "") {
				t.Errorf("with the secret %q, whether the capture shows %s is %v", secret, text, secret != "")
			}
		}
		if secret == "" {
			cluster.Kill()
			continue
		}
		for _, guess := range []string{"", "a-guess"} {
			stranger := cluster.Add()
			stranger.Start("--cluster-secret", guess)
			stranger.AwaitLog("cluster secret", 1)
			if status, err := cluster.Nodes[0].Status(); err != nil || len(status.Nodes) != 2 {
				t.Errorf("after a stranger with %q, the nodes are %v, %v", guess, status.Nodes, err)
			}
		}
	}
}

func TestNoPortServesStrangersAndNoOutputShowsASecret(t *testing.T) {
	t.Parallel()
	node := harness.StartClusterWithDiscovery(t, harness.Patient(1, "--password", "hush-password", "--cluster-secret", "hush-secret", "--log-level", "debug")).Nodes[0]
	admin, monitor := node.Dial(), node.Dial()
	admin.Must("AUTH", "hush-password")
	monitor.Must("AUTH", "hush-password")
	for _, address := range []string{node.Addr, node.Discovery.Cluster, node.Discovery.Sentinel} {
		stranger := harness.Dial(t, address)
		for _, row := range admin.Must("COMMAND", "LIST").Items {
			name := string(row.Text)
			if slices.Contains(strings.Fields("auth hello quit reset"), name) || address == node.Discovery.Sentinel && servesDiscovery(name) {
				continue
			}
			for args := strings.Split(name, "|"); len(args) <= 10; args = append(args, "1") {
				if _, err := stranger.Do(args...); !errors.As(err, new(harness.ReplyError)) {
					t.Fatalf("a stranger ran %q at %s: %v", args, address, err)
				}
			}
		}
	}
	admin.Expect("0", "DBSIZE")

	admin.Must("CONFIG", "SET", "slowlog-log-slower-than", "0")
	monitor.Must("MONITOR")
	for _, line := range []string{
		"AUTH hush-password", "AUTH default hush-wrong", "HELLO 2 AUTH default hush-password", "ACL SETUSER ada on >hush-user",
		"CONFIG SET requirepass hush-config", "MIGRATE 127.0.0.1 1 key 0 1 AUTH hush-migrate",
		"MULTI", "AUTH hush-password", "ACL SETUSER ada >hush-queued", "EXEC", "ECHO last",
	} {
		_, _ = admin.Do(strings.Fields(line)...)
	}
	outputs := map[string]string{}
	for !strings.Contains(outputs["MONITOR"], "last") {
		reply, err := monitor.Receive()
		check(t, err)
		outputs["MONITOR"] += string(reply.Raw)
	}
	for _, line := range []string{"SLOWLOG GET 100", "CONFIG GET *", "INFO everything", "CLIENT LIST", "ACL LIST", "ACL LOG 128", "FLOTILLA STATUS"} {
		outputs[line] = string(admin.Must(strings.Fields(line)...).Raw)
	}
	for _, path := range []string{"/status", "/metrics"} {
		body, err := node.Get(path)
		check(t, err)
		outputs[path] = string(body)
	}
	outputs["the log"] = node.Log()
	for name, output := range outputs {
		if at := strings.Index(output, "hush-"); at >= 0 {
			t.Errorf("%s shows a secret: %.100q", name, output[max(at-50, 0):])
		}
	}
}

func servesDiscovery(name string) bool {
	return strings.HasPrefix(name, "sentinel") || strings.HasSuffix(name, "subscribe") ||
		slices.Contains(strings.Fields("ping info role client|id client|setname client|getname client|setinfo"), name)
}

func TestAWebPageCannotUseALoopbackNode(t *testing.T) {
	t.Parallel()
	node := startNode(t)
	const body = "\r\nSET stolen 1\r\n"
	for _, address := range []string{node.Addr, node.PeerAddr} {
		for _, request := range []string{
			"POST / HTTP/1.1\r\n" + body, "GET /x HTTP/1.1\r\nHost: localhost\r\n" + body, "\x16\x03\x01\x02\x00" + body, "\x00\x03\x00\x20" + body,
		} {
			conn := harness.Dial(t, address)
			_, err := conn.Write([]byte(request + strings.Repeat(" ", 100)))
			check(t, err)
			expectClosed(t, conn)
		}
	}
	node.Dial().Expect("0", "DBSIZE")
	for host, want := range map[string]int{
		"rebound.example": http.StatusMisdirectedRequest, "localhost.example:80": http.StatusMisdirectedRequest,
		"LOCALHOST:9121": http.StatusOK, "[::1]:9121": http.StatusOK, node.HTTPAddr: http.StatusOK,
	} {
		request, err := http.NewRequest(http.MethodGet, "http://"+node.HTTPAddr+"/status", nil)
		check(t, err)
		request.Host = host
		response, err := http.DefaultTransport.RoundTrip(request)
		check(t, err)
		if check(t, response.Body.Close()); response.StatusCode != want || response.Header.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("Host %s got %s with %v", host, response.Status, response.Header)
		}
	}
}
