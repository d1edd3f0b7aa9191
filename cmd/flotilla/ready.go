package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/flotilla-cache/flotilla/node"
)

// readyCommand is for images that have no curl. It shares the node's own variables.
type readyCommand struct {
	HTTPListen node.Address `default:"127.0.0.1:9121" help:"The node's HTTP address."`
	TLSCert    string       `name:"tls-cert" placeholder:"FILE" help:"The node's certificate. If it is set, the node is asked by HTTPS."`
}

func (c *readyCommand) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+string(c.HTTPListen)+"/readyz", nil)
	if err != nil {
		return err
	}
	if host := request.URL.Hostname(); host == "" || net.ParseIP(host).IsUnspecified() {
		request.URL.Host = net.JoinHostPort("127.0.0.1", request.URL.Port())
		request.Host = request.URL.Host
	}
	if c.TLSCert != "" {
		request.URL.Scheme = "https"
	}
	// Nothing secret is sent, and a certificate seldom names the loopback address.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("cannot reach a node at %s (--http-listen): %w", request.URL.Host, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 200))
		return fmt.Errorf("not ready: %q", strings.TrimSpace(string(reason)))
	}
	fmt.Println("ready")
	return nil
}
