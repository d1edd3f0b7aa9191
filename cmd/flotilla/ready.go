package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/flotilla-cache/flotilla/node"
)

// readyCommand is for images that have no curl. It shares the node's own variable.
type readyCommand struct {
	HTTPListen node.Address `default:"127.0.0.1:9121" help:"The node's HTTP address."`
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
	response, err := new(http.Transport).RoundTrip(request) // so that no proxy is asked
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
