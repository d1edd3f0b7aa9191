// Package kube asks a Kubernetes API server the two things that a pod needs to know.
// It is told where that server is, and looks for nothing in its environment.
package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	requestTimeout = 15 * time.Second
	maxAnswerBytes = 4 << 20
)

// ErrRefused means that the object is gone, or the account may no longer read it.
var ErrRefused = errors.New("refused")

// Client is a service account's way to an API server.
type Client struct {
	// URL is the server's.
	URL string
	// Account is a directory with the files token, ca.crt and namespace. They are
	// read for each request, as Kubernetes renews them.
	Account string
}

// Replicas returns how many pods a StatefulSet in the account's namespace should have.
func (c Client) Replicas(ctx context.Context, statefulSet string) (int, error) {
	namespace, err := c.read("namespace")
	if err != nil {
		return 0, err
	}
	var scale struct {
		Spec struct{ Replicas int }
	}
	err = get(ctx, c, &scale, "apis/apps/v1/namespaces", namespace, "statefulsets", statefulSet, "scale")
	return scale.Spec.Replicas, err
}

// Zone returns a node's zone, which is empty if it has none.
func (c Client) Zone(ctx context.Context, node string) (string, error) {
	var described struct {
		Metadata struct{ Labels map[string]string }
	}
	err := get(ctx, c, &described, "api/v1/nodes", node)
	return described.Metadata.Labels["topology.kubernetes.io/zone"], err
}

func (c Client) read(name string) (string, error) {
	content, err := os.ReadFile(filepath.Join(c.Account, name))
	return strings.TrimSpace(string(content)), err
}

func get[T any](ctx context.Context, c Client, answer *T, path ...string) error {
	token, err := c.read("token")
	if err != nil {
		return err
	}
	authorities, err := c.read("ca.crt")
	if err != nil {
		return err
	}
	address, err := url.JoinPath(c.URL, path...)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(authorities))
	// A bare transport follows no redirect and asks no proxy, so the token goes nowhere else.
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("GET %s: %w", address, err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(answer)
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return fmt.Errorf("GET %s: %w: %s", address, ErrRefused, response.Status)
	default:
		return fmt.Errorf("GET %s: %s", address, response.Status)
	}
}
