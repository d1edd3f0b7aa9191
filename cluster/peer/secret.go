package peer

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"math/big"
)

// keyRounds slows the guessing of a weak secret from the public key, which the
// port shows to anyone. It is part of the protocol.
const keyRounds = 20_000

// deriveKeys turns the cluster secret into a TLS configuration for both ends of
// a connection, and a key for gossip packets. Every node derives the same key
// pair, so a peer proves that it knows the secret by signing with that key.
func deriveKeys(secret string) (*tls.Config, []byte, error) {
	keys, err := pbkdf2.Key(sha512.New, secret, []byte("flotilla peer keys 1"), keyRounds, sha512.Size)
	if err != nil {
		return nil, nil, err
	}
	private := ed25519.NewKeyFromSeed(keys[:ed25519.SeedSize])
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:   tls.RequireAnyClientCert,
		// Names, dates and chains mean nothing here. The key is pinned instead.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return refuse("its cluster secret differs from this node's")
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, keys[ed25519.SeedSize:], nil
}
