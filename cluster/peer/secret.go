package peer

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"net"
	"slices"

	"github.com/flotilla-cache/flotilla/internal/nonblock"
)

// A node holds one or more secrets, and two nodes can talk if they have any in
// common. From each secret every node derives the same key pair. The dialer
// names its secrets as TLS protocols, the listener picks the first of its own
// among them, and each end signs with that pair. So a stranger who dials is
// shown nothing that depends on a secret.
//
// When a secret is dropped, the connections that it let in are closed, or a
// leaked secret would go on working. Links, whose loss would cost messages, stay
// up if the peer's heartbeats prove a secret that is left: see tenure.

// keyRounds slows the guessing of a weak secret from captured traffic. It is
// part of the protocol.
const keyRounds = 20_000

// MaxSecrets is how many secrets a node may hold at once.
const MaxSecrets = 16

// key is all that is derived from one secret.
type key struct {
	name        string
	public      ed25519.PublicKey
	certificate tls.Certificate
	packets     cipher.AEAD
	proofs      []byte

	held context.Context // ends when the secret is dropped
	drop context.CancelFunc
}

// keyring is a node's keys, in order of preference. It never changes.
type keyring []*key

func deriveKey(secret string) (*key, error) {
	const size = 32
	master, err := pbkdf2.Key(sha512.New, secret, []byte("flotilla peer keys 1"), keyRounds, sha512.Size)
	if err != nil {
		return nil, err
	}
	keys, err := hkdf.Expand(sha512.New, master, "", 4*size)
	if err != nil {
		return nil, err
	}
	parts := slices.Collect(slices.Chunk(keys, size))
	private := ed25519.NewKeyFromSeed(parts[0])
	k := &key{name: hex.EncodeToString(parts[1][:8]), public: private.Public().(ed25519.PublicKey), proofs: parts[2]}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, k.public, private)
	if err != nil {
		return nil, err
	}
	k.certificate = tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: private}
	block, err := aes.NewCipher(parts[3])
	if err != nil {
		return nil, err
	}
	k.held, k.drop = context.WithCancel(context.Background())
	k.packets, err = cipher.NewGCMWithRandomNonce(block)
	return k, err
}

func (ring keyring) named(name string) *key {
	if at := slices.IndexFunc(ring, func(k *key) bool { return k.name == name }); at >= 0 {
		return ring[at]
	}
	return nil
}

// keys is empty if the node has no secret.
func (n *Network) keys() keyring { return *n.keyring.Load() }

// SetSecrets replaces the secrets of a network that has some. All are accepted,
// and the first is used.
func (n *Network) SetSecrets(secrets []string) error {
	if len(n.keys()) == 0 || len(secrets) == 0 {
		return errors.New("a node must restart to gain its first cluster secret or to lose its last")
	}
	return n.setSecrets(secrets)
}

func (n *Network) setSecrets(secrets []string) error {
	if len(secrets) > MaxSecrets {
		return fmt.Errorf("a node holds at most %d cluster secrets", MaxSecrets)
	}
	ring := make(keyring, len(secrets))
	for i, secret := range secrets {
		var err error
		if ring[i], err = deriveKey(secret); err != nil {
			return fmt.Errorf("cannot derive keys from the cluster secret: %w", err)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.keys()
	for i, k := range ring {
		if kept := old.named(k.name); kept != nil {
			ring[i] = kept
		}
	}
	n.keyring.Store(&ring)
	for _, k := range old {
		if !slices.Contains(ring, k) {
			k.drop()
		}
	}
	return nil
}

// pass is a connection that a key let in, and that closes when the key is dropped.
type pass struct {
	net.Conn
	key    *key
	dialer bool
	// unbind ends the tie to the key.
	unbind func() bool
}

func (p *pass) Close() error {
	p.unbind()
	return p.Conn.Close()
}

func errOtherSecret() error { return refuse("its cluster secret differs from this node's") }

// secure runs the TLS handshake.
func (ring keyring) secure(tcp net.Conn, dialer bool) (*tls.Conn, error) {
	p := &pass{Conn: tcp, dialer: dialer}
	start := tls.Server
	if dialer {
		start = tls.Client
	}
	conn := start(&nonblock.Spool{Conn: p}, ring.config(p))
	if err := conn.Handshake(); err != nil {
		if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
			err = errOtherSecret()
		}
		return nil, err
	}
	p.unbind = context.AfterFunc(p.key.held, func() { _ = tcp.Close() })
	return conn, nil
}

// config returns the TLS configuration of one connection, which notes in p the
// key that was agreed on.
func (ring keyring) config(p *pass) *tls.Config {
	names := make([]string, len(ring))
	for i, k := range ring {
		names[i] = k.name
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: names,
		ClientAuth: tls.RequireAnyClientCert,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			at := slices.IndexFunc(names, func(name string) bool { return slices.Contains(hello.SupportedProtos, name) })
			if at < 0 {
				return nil, errOtherSecret()
			}
			p.key = ring[at]
			return nil, nil
		},
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &p.key.certificate, nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &p.key.certificate, nil },
		// Names, dates and chains mean nothing here. The key is pinned instead.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			p.key = ring.named(state.NegotiatedProtocol)
			if p.key == nil || len(state.PeerCertificates) == 0 || !p.key.public.Equal(state.PeerCertificates[0].PublicKey) {
				return errOtherSecret()
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}
