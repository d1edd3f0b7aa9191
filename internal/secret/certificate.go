package secret

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"sync/atomic"
)

// TLSFiles are the paths of --tls-cert, --tls-key and --tls-ca, each in PEM.
type TLSFiles struct {
	Cert, Key, CA string
}

func (t TLSFiles) files() (files []file, err error) {
	if (t.Cert == "") != (t.Key == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	if t.Cert != "" {
		files = append(files, file{"--tls-cert", t.Cert}, file{"--tls-key", t.Key})
	}
	if t.CA != "" {
		files = append(files, file{"--tls-ca", t.CA})
	}
	return files, nil
}

// parse makes a configuration of the files' content, with the CA as RootCAs.
func (t TLSFiles) parse(texts []string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.Cert != "" {
		pair, err := tls.X509KeyPair([]byte(texts[0]), []byte(texts[1]))
		if err != nil {
			return nil, fmt.Errorf("--tls-cert %s with --tls-key %s: %w", t.Cert, t.Key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if t.CA != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(texts[len(texts)-1])) {
			return nil, fmt.Errorf("--tls-ca %s holds no certificate in PEM", t.CA)
		}
	}
	return config, nil
}

// Client returns the configuration of a client that trusts the CA, or else the
// system's, and that shows the certificate if there is one.
func (t TLSFiles) Client() (*tls.Config, error) {
	files, err := t.files()
	if err != nil {
		return nil, err
	}
	texts, err := (&Follower{files: files}).read()
	if err != nil {
		return nil, err
	}
	return t.parse(texts)
}

// Certificates are a server's current certificate and CA.
type Certificates struct {
	files   TLSFiles
	current atomic.Pointer[tls.Config]
}

// Server reads the files of a server. It returns nil if there are none.
func (t TLSFiles) Server() (*Certificates, error) {
	if t == (TLSFiles{}) {
		return nil, nil
	}
	if t.Cert == "" && t.Key == "" {
		return nil, errors.New("--tls-ca needs --tls-cert and --tls-key")
	}
	config, err := t.Client()
	if err != nil {
		return nil, err
	}
	c := &Certificates{files: t}
	c.current.Store(config)
	return c, nil
}

// Follow returns what takes renewed files into use, for later handshakes.
func (c *Certificates) Follow() Follower {
	if c == nil {
		return Follower{}
	}
	files, _ := c.files.files() // Server has checked them
	return Follower{files: files, use: func(texts []string) error {
		config, err := c.files.parse(texts)
		if err == nil {
			c.current.Store(config)
		}
		return err
	}}
}

// Config returns a server's configuration, or nil if c is. While there is a CA,
// clients' certificates are checked against it as clientAuth says.
func (c *Certificates) Config(clientAuth tls.ClientAuthType) *tls.Config {
	if c == nil {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := c.current.Load().Clone()
		if config.RootCAs != nil {
			config.ClientCAs, config.ClientAuth = config.RootCAs, clientAuth
		}
		return config, nil
	}}
}
