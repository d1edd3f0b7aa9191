package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
	"github.com/flotilla-cache/flotilla/internal/secret"
	"github.com/flotilla-cache/flotilla/node"
)

const (
	defaultPort   = 6379
	answerTimeout = 10 * time.Second
)

// target holds the flags of each command that talks to a running cluster.
type target struct {
	Addr     string        `default:"127.0.0.1:6379" help:"Client address of any node."`
	Password node.Password `embed:""`

	TLS     bool   `help:"Connect with TLS. Any of the other --tls flags implies it."`
	TLSCert string `name:"tls-cert" placeholder:"FILE" help:"Certificate to show, in PEM."`
	TLSKey  string `name:"tls-key" placeholder:"FILE" help:"Private key of --tls-cert, in PEM."`
	TLSCA   string `name:"tls-ca" placeholder:"FILE" help:"Authorities to trust, in PEM. Default: the system's."`
}

// connect returns a client that never repeats a command by itself.
func (t *target) connect() (*remote.Client, error) {
	passwords, err := t.Password.Source().Read()
	if err != nil {
		return nil, err
	}
	var secure *tls.Config
	if files := (secret.TLSFiles{Cert: t.TLSCert, Key: t.TLSKey, CA: t.TLSCA}); t.TLS || files != (secret.TLSFiles{}) {
		if secure, err = files.Client(); err != nil {
			return nil, err
		}
	}
	if _, err := strconv.Atoi(t.Addr); err == nil {
		t.Addr = net.JoinHostPort("127.0.0.1", t.Addr)
	}
	t.Addr = node.WithPort(t.Addr, strconv.Itoa(defaultPort))
	return remote.New(remote.Endpoint{Addr: t.Addr, Password: append(passwords, "")[0], TLS: secure, Timeout: answerTimeout}), nil
}

// explain turns the error of a command into one that says what to do.
func (t *target) explain(err error) error {
	failed, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case isNetwork && failed.Op == "dial":
		return fmt.Errorf("cannot reach a node at %s (--addr): %w", t.Addr, failed.Err)
	case isNetwork && failed.Timeout():
		return fmt.Errorf("%s does not answer: it may be waiting to found or join a cluster, which its log would say", t.Addr)
	case remote.HasErrorPrefix(err, "NOAUTH"):
		return fmt.Errorf("%s needs a password: set --password or --password-file", t.Addr)
	case remote.HasErrorPrefix(err, "this port speaks TLS"):
		return fmt.Errorf("%s speaks TLS: set --tls or --tls-ca", t.Addr)
	case remote.HasErrorPrefix(err, "WRONGPASS"):
		return fmt.Errorf("%s refused the password", t.Addr)
	case remote.HasErrorPrefix(err, "unknown command"):
		return fmt.Errorf("the server at %s is not Flotilla", t.Addr)
	}
	return fmt.Errorf("%s: %w", t.Addr, err)
}
