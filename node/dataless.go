package node

import (
	"cmp"
	"context"
	"net"
	"os"
	"slices"

	"github.com/flotilla-cache/flotilla/cluster/meta"
)

// MakeDataless turns the configuration into that of `flotilla proxy`, which keeps
// its identity in dir for one run.
func (c *Config) MakeDataless(dir string) {
	hostName, _ := os.Hostname()
	_, port, _ := net.SplitHostPort(string(c.Listen))
	c.dataless, c.DataDir, c.Expect, c.Name = true, dir, 0, cmp.Or(c.Name, hostName+"-proxy-"+port)
}

// resign has the cluster forget a proxy that is stopping. If that fails, the
// cluster does so once the proxy has been away for long enough.
func (n *Node) resign() {
	if !n.config.dataless || !n.joined.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), n.config.RequestTimeout)
	defer cancel()
	membership := n.cluster.Meta()
	_ = membership.Amend(ctx, func(layout *meta.Layout) error {
		if at := slices.IndexFunc(layout.Members, func(m meta.Member) bool { return m.ID == membership.Self() }); at >= 0 {
			layout.Members[at].Leaving = true
		}
		return nil
	})
}
