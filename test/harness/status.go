package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/flotilla-cache/flotilla/slots"
)

// Status is what tests use of /status. It is declared apart from the product's
// own type, so that a renamed field fails them as it would an operator's script.
type Status struct {
	Settled bool     `json:"settled"`
	Nodes   []Member `json:"nodes"`
	Shards  []Shard  `json:"shards"`

	UsableBytes int `json:"usable_bytes"`
}

// Member is a node in a Status.
type Member struct {
	Name string `json:"name"`
	// Keys counts over all the node's replicas.
	Keys      int `json:"keys"`
	UsedBytes int `json:"used_bytes"`
}

// Shard is a shard in a Status.
type Shard struct {
	ID       int           `json:"id"`
	Slots    []slots.Range `json:"slots"`
	Leader   string        `json:"leader"`
	Term     uint64        `json:"term"`
	LogIndex uint64        `json:"log_index"`
}

// Get fetches a path from the node's HTTP port. Any status but 200 is an error.
func (n *Node) Get(path string) ([]byte, error) {
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + n.HTTPAddr + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s of %s: %s: %s", path, n.Name, response.Status, body)
	}
	return body, err
}

// Status fetches /status.
func (n *Node) Status() (status Status, err error) {
	body, err := n.Get("/status")
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

// Leaders returns the name of each shard's leader.
func (s Status) Leaders() (names []string) {
	for _, shard := range s.Shards {
		names = append(names, shard.Leader)
	}
	return names
}

// ShardOf returns the shard that owns key.
func (s Status) ShardOf(key string) Shard {
	return s.Shards[slices.IndexFunc(s.Shards, func(shard Shard) bool { return shard.owns(key) })]
}

// Keys returns one key of each shard, all starting with prefix.
func (s Status) Keys(prefix string) (keys []string) {
	for _, shard := range s.Shards {
		keys = append(keys, shard.Key(prefix))
	}
	return keys
}

// Key returns a key that starts with prefix and belongs to the shard.
func (s Shard) Key(prefix string) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint(prefix, ":", i); s.owns(key) {
			return key
		}
	}
}

func (s Shard) owns(key string) bool {
	slot := slots.Of([]byte(key))
	return slices.ContainsFunc(s.Slots, func(r slots.Range) bool { return r.First <= slot && slot <= r.Last })
}
