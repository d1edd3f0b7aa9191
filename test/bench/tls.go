package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func tlsRows(b *bench) {
	const heading = "the servers of the durable section, with TLS for clients. Between servers, the cluster secret against tls-replication"
	systems := once(func() lineup {
		trust := b.newCertificate()
		return b.filledTo(b.fewerKeys(), b.against(b.securedFlotilla(trust), func(program string) *system { return b.securedPeer(program, trust) }))
	})
	get, set := b.gets(1).commands, b.sets(1).commands
	for _, c := range []contest{b.on("GET P1", 1, get), b.on("GET P16", 16, get), b.on("SET P16", 16, set).writing(), b.reconnecting()} {
		c.systems = systems
		b.compare(heading, c)
	}
}

// certificate is for loopback, and is its own authority. Its file has the key too.
type certificate struct {
	path   string
	client *tls.Config
}

func (b *bench) newCertificate() *certificate {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	b.check(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 0, 1), IsCA: true, BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	b.check(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	b.check(err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	c := &certificate{path: filepath.Join(b.TempDir(), "loopback.pem"), client: &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}}
	c.client.RootCAs.AppendCertsFromPEM(text)
	b.check(os.WriteFile(c.path, text, 0o600))
	return c
}

// securedFlotilla finds the leader with `flotilla status`, as the harness speaks no HTTPS.
func (b *bench) securedFlotilla(trust *certificate) *system {
	cluster := harness.NewCluster(b, b.clusterOptions(3, 1, "--tls-cert", trust.path, "--tls-key", trust.path, "--cluster-secret", rand.Text()))
	for _, node := range cluster.Nodes {
		node.Start()
	}
	s := systemOf(cluster)
	s.trust = trust
	var status harness.Status
	cluster.Nodes[0].Await("to settle", func() error {
		output, _ := harness.Run(b, harness.Command(b.Flotilla, "status", "--json", "--addr", s.addr, "--tls-ca", trust.path))
		if json.Unmarshal([]byte(output), &status) != nil || !status.Settled {
			return fmt.Errorf("the status is %s", output)
		}
		return nil
	})
	s.addr = cluster.Nodes[slices.IndexFunc(cluster.Nodes, func(node *harness.Node) bool { return node.Name == status.Leaders()[0] })].Addr
	return s
}

func (b *bench) securedPeer(program string, trust *certificate) *system {
	return b.withBarrier(b.replicated(func(flags ...string) *system {
		port := harness.FreePorts(b, 1)
		s := b.syncedServer(program, append(flags, "--tls-port", strconv.Itoa(port), "--tls-replication", "yes", "--tls-auth-clients", "no",
			"--tls-cert-file", trust.path, "--tls-key-file", trust.path, "--tls-ca-cert-file", trust.path)...)
		s.addr, s.trust = harness.Loopback(port), trust
		s.processes[0].WaitListening(s.addr)
		return s
	}))
}
