package meta

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// found takes the next step towards founding, given a round of probes that met
// no member. It returns a state if this node has just founded the cluster.
//
//  1. A founder acts only in a round in which every founder answered, none of
//     them a member, all on the same terms.
//  2. The founder with the lowest id draws up a record, unless it holds one for
//     exactly these nodes and terms. The others copy its record, if it is for the
//     nodes that they see. Each saves the record before it shows it.
//  3. When the author sees its record on all of them, it becomes the first member.
//     The others then meet a member, and join. The record already lists them, so
//     that takes no vote.
//
// Only step 3 founds, only the author takes it, and a member never founds again:
// so a crash at any point repeats a step or finds the cluster. A founder that
// loses its disk has a new id. Before step 3 that voids the record; after it, the
// node is a stranger to the record and can only join as a new member.
func (c *Cluster) found(probes []probe) (*State, error) {
	founders, err := c.founders(probes)
	if err != nil {
		return nil, err
	}
	members := make([]Member, len(founders))
	for i, founder := range founders {
		members[i] = founder.member()
	}
	terms := c.config.terms()
	author := slices.MinFunc(founders, func(a, b probe) int { return cmp.Compare(a.Contact.Node, b.Contact.Node) })
	record := author.Accepted
	if !record.isFor(members, terms) {
		if author.Contact.Node != c.Self() {
			return nil, disagreement(author)
		}
		record = c.drawUp(members)
	}
	if err := c.acceptRecord(record); err != nil {
		return nil, err
	}
	for _, founder := range founders {
		if founder.Contact.Node != c.Self() && (founder.Accepted == nil || founder.Accepted.Cluster != record.Cluster) {
			return nil, disagreement(founder)
		}
	}
	if author.Contact.Node != c.Self() {
		return nil, disagreement(author)
	}
	for _, founder := range founders { // one may have moved since the record was drawn up
		c.network.Learn(founder.Contact)
	}
	return head{Layout: *record}.state()
}

func (c *Cluster) drawUp(founders []Member) *Layout {
	record := newLayout(founders, c.config.terms())
	record.FixedShards = c.config.Shards != 0
	return record
}

func disagreement(founder probe) error {
	return waiting{quick: true, reason: fmt.Sprintf(
		"founder %q at %v has yet to agree; it must reach every founder, and its --join must start with the same ones",
		founder.Name, founder.address)}
}

// founders picks the founders' answers out of a round of probes, and checks that
// they can found a cluster with this node.
func (c *Cluster) founders(probes []probe) ([]probe, error) {
	terms := c.config.terms()
	founders := firstAddresses(probes, terms.Founders)
	if absent := slices.DeleteFunc(slices.Clone(founders), func(p probe) bool { return p.err == nil }); len(absent) > 0 {
		return nil, waitFor("not all %d founders answer: %s", terms.Founders, describe(absent))
	}
	if len(founders) < terms.Founders {
		return nil, waitFor("--expect is %d, and --join gives only %d addresses", terms.Founders, len(founders))
	}
	if !slices.ContainsFunc(founders, func(p probe) bool { return p.Contact.Node == c.Self() }) {
		return nil, waitFor("the founders, of which this node is not one, have yet to found the cluster")
	}
	for i, founder := range founders {
		if founder.Terms != terms {
			return nil, waitFor("founders must agree, but %q at %v has %v and this node has %v",
				founder.Name, founder.address, founder.Terms, terms)
		}
		if twin, found := find(founders[:i], func(p probe) bool { return p.Name == founder.Name }); found {
			return nil, waitFor("the founders at %v and %v are both named %q; each must be a node with a --name of its own",
				twin.address, founder.address, founder.Name)
		}
	}
	return founders, nil
}

// firstAddresses returns the probes of the first n distinct addresses. A name
// with both IPv4 and IPv6 addresses gives each node twice, so only one family counts.
func firstAddresses(probes []probe, n int) (first []probe) {
	for _, p := range probes {
		repeats := slices.ContainsFunc(first, func(q probe) bool {
			return q.address == p.address && p.address.IsValid() || q.seed == p.seed && q.address.Addr().Is4() != p.address.Addr().Is4()
		})
		if !repeats && len(first) < n {
			first = append(first, p)
		}
	}
	return first
}

// isFor reports whether a record, which may be nil, is for exactly these founders and terms.
func (l *Layout) isFor(founders []Member, t terms) bool {
	if l == nil || t != (terms{len(l.Members), l.Replicas, len(l.Shards), l.Memory}) {
		return false
	}
	return !slices.ContainsFunc(founders, func(founder Member) bool {
		listed, found := l.Member(founder.ID)
		return !found || listed.Name != founder.Name || listed.Zone != founder.Zone
	})
}

func (c *Cluster) acceptRecord(record *Layout) error {
	if held := c.accepted.Load(); held != nil && held.Cluster == record.Cluster {
		return nil
	}
	if err := c.dir.update(func(id *identity) { id.Accepted = record }); err != nil {
		return err
	}
	c.accepted.Store(record)
	return nil
}

func describe(probes []probe) string {
	lines := make([]string, len(probes))
	for i, p := range probes {
		if lines[i] = fmt.Sprintf("%q at %v is in no cluster", p.Name, p.address); p.err != nil {
			lines[i] = p.err.Error()
		}
	}
	return strings.Join(lines, "; ")
}
