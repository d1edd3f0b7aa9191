package group

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// termLeap puts a survivor's term beyond that of any replica which it leaves behind.
const termLeap = 1 << 10

func configurationEntry(index, term uint64, voters ...ReplicaID) *raft.Log {
	var configuration raft.Configuration
	for _, id := range voters {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: id.server(), Address: id.address()})
	}
	return &raft.Log{Index: index, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(configuration)}
}

// CarryOn makes this replica the group's only member, and waits until it reigns.
// It keeps its state and every entry in its log. What only others held is lost.
//
// This overrides Raft, for when a majority of the voters is gone for good. Call
// it on one survivor, best that with the highest LastTerm and then LastIndex.
// Every other replica must return empty, under a new id. It may be repeated.
func (g *Group) CarryOn(ctx context.Context) error {
	if err := g.secede(); err != nil {
		return fmt.Errorf("carry group %d on alone: %w", g.config.Group, err)
	}
	_, err := g.Lead(ctx)
	return err
}

// secede plays a leader of a later term that leaves this replica as the sole voter.
func (g *Group) secede() error {
	s := g.transport.newSession(nil, g.config.Self)
	s.deliverMu.Lock()
	defer s.deliverMu.Unlock()
	if slices.Equal(g.voters(), []raft.ServerID{s.self}) {
		return nil
	}
	request := &raft.AppendEntriesRequest{RPCHeader: s.header, Term: g.raft.CurrentTerm() + termLeap}
	// The first append ends any reign, so that the log's end stays put for the second.
	if _, err := deliver[raft.AppendEntriesResponse](s, request, nil); err != nil {
		return err
	}
	last, _ := g.store.last()
	request.Entries = []*raft.Log{configurationEntry(last+1, request.Term, g.config.Self)}
	response, err := deliver[raft.AppendEntriesResponse](s, request, nil)
	if err == nil && !response.Success {
		err = errors.New("the new configuration was rejected")
	}
	return err
}
