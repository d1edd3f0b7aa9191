package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/flotilla-cache/flotilla/internal/secret"
)

// Password holds the flags that give the clients' password.
type Password struct {
	Text string `name:"password" placeholder:"TEXT" help:"Password of the default user. Other local users can see a flag: prefer the file."`
	File string `name:"password-file" placeholder:"FILE" help:"File of passwords, one a line. A node accepts all and follows changes; a command uses the first."`
}

// Source returns where the passwords come from.
func (p Password) Source() secret.Source {
	return secret.Source{Flag: "--password", Value: p.Text, File: p.File}
}

// ClusterSecret holds the flags that give the secret which all nodes share.
type ClusterSecret struct {
	Text string `name:"cluster-secret" placeholder:"TEXT" help:"Secret that admits a node and encrypts the traffic between nodes."`
	File string `name:"cluster-secret-file" placeholder:"FILE" help:"File of cluster secrets, one a line. The node accepts all, uses the first and follows changes."`
}

func (s ClusterSecret) source() secret.Source {
	return secret.Source{Flag: "--cluster-secret", Value: s.Text, File: s.File}
}

// TLS holds the flags that put the client and HTTP ports under TLS.
type TLS struct {
	Cert string `name:"tls-cert" placeholder:"FILE" help:"Certificate, in PEM, with which the client and HTTP ports speak only TLS. A renewed one is reloaded."`
	Key  string `name:"tls-key" placeholder:"FILE" help:"Private key of --tls-cert, in PEM."`
	CA   string `name:"tls-ca" placeholder:"FILE" help:"Authorities, in PEM, of which Redis clients must show a certificate."`
}

// secrets are what a node read when it started.
type secrets struct {
	passwords, cluster []string
	certificates       *secret.Certificates // nil without TLS
}

func (s secrets) clusterSecret() string { return strings.Join(s.cluster, "\n") }

func (s secrets) forClients() *tls.Config {
	return s.certificates.Config(tls.RequireAndVerifyClientCert)
}

// readSecrets also refuses the ports that need one that is missing.
func (n *Node) readSecrets() (err error) {
	c, s := &n.config, &n.secrets
	if s.passwords, err = c.Password.Source().Read(); err != nil {
		return err
	}
	if s.cluster, err = c.ClusterSecret.source().Read(); err != nil {
		return err
	}
	if s.certificates, err = secret.TLSFiles(c.TLS).Server(); err != nil {
		return err
	}
	for _, port := range c.clientPorts() {
		if err := n.guard(port.flag, port.address, "--password", s.passwords); err != nil {
			return err
		}
	}
	return n.guard("--peer-listen", c.PeerListen, "--cluster-secret", s.cluster)
}

// followSecrets takes changed files into use until ctx ends.
func (n *Node) followSecrets(ctx context.Context) {
	for _, follower := range []secret.Follower{
		n.config.Password.Source().Follow(func(passwords []string) error {
			n.cluster.Backend().Catalog.SetPasswords(passwords)
			return nil
		}),
		n.config.ClusterSecret.source().Follow(n.cluster.Meta().Network().SetSecrets),
		n.secrets.certificates.Follow(),
	} {
		n.servers.Go(func() { follower.Run(ctx, n.log) })
	}
}

// guard refuses a port that other machines could use without a secret. If
// --insecure waives that, the node warns once it runs.
func (n *Node) guard(flag string, address Address, secretFlag string, values []string) error {
	exposed, err := address.exposed(flag)
	if err != nil || !exposed || len(values) > 0 {
		return err
	}
	if !n.config.Insecure {
		return fmt.Errorf("%s %s is open to other machines: set %s or %s-file, or accept the risk with --insecure",
			flag, address, secretFlag, secretFlag)
	}
	n.warnings = append(n.warnings, fmt.Sprintf("%s %s has no %s: whoever reaches it can read and change all data", flag, address, secretFlag))
	return nil
}
