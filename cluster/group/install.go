package group

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// A snapshot travels as its request, then its state in frames of kindBlock, then
// an empty one of those.

// InstallSnapshot sends a snapshot once the replica can be reached.
func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	g := t.group
	var c *link
	var r *Reign
	err := t.insist(id, request.Term, func(current *Reign) (err error) {
		if r, err = current, t.silenced(); err == nil {
			c, err = t.connect(id)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer c.hangUp()
	newest := g.snapshots.newest().Index
	r.note(id, func(f *follower) { f.installing = newest })
	defer r.note(id, func(f *follower) {
		f.installing = 0
		if response.Success {
			f.match, f.answered = request.LastLogIndex, g.now()
		}
	})
	if live, ok := data.(*liveCapture); ok {
		err = live.send(c, request)
	} else if request.LastLogIndex < newest {
		err = fmt.Errorf("snapshot %d was replaced while %s was away", request.LastLogIndex, id)
	} else {
		err = c.sendSnapshot(request, bufio.NewReader(data), 2*g.stallLimit())
	}
	if err != nil {
		return err
	}
	c.allow(10*g.stallLimit() + transferTime(request.Size)) // the follower restores before it answers
	return c.readJSON(kindSnapshot, response)
}

// sendSnapshot fails if the other side stalls for longer than patience. It sets the request's size.
func (c *link) sendSnapshot(request *raft.InstallSnapshotRequest, state io.WriterTo, patience time.Duration) error {
	c.allow(patience)
	if err := c.sendJSON(kindSnapshot, request); err != nil {
		return err
	}
	out := &outflow{link: c, patience: patience}
	blocks := bufio.NewWriterSize(out, blockBytes)
	if _, err := state.WriteTo(blocks); err != nil {
		return err
	}
	if err := blocks.Flush(); err != nil {
		return err
	}
	request.Size = out.sent
	return out.send(nil)
}

type outflow struct {
	link     *link
	patience time.Duration
	sent     int64
}

func (o *outflow) Write(data []byte) (int, error) {
	for block := range slices.Chunk(data, blockBytes) {
		if err := o.send(block); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (o *outflow) send(block []byte) error {
	o.link.allow(o.patience)
	o.sent += int64(len(block))
	return o.link.send(append(o.link.frame(kindBlock), block...))
}

// inflow is a snapshot's state as it arrives.
type inflow struct {
	link     *link
	patience time.Duration
}

// next returns a block for the caller to keep, or io.EOF after the last.
func (in *inflow) next() ([]byte, error) {
	in.link.allow(in.patience)
	kind, block, err := in.link.read(blockBytes)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the snapshot broke off: %s", err.Error()) // not to be taken for io.EOF
	case kind != kindBlock:
		return nil, wire.ErrMalformed
	case len(block) == 0:
		return nil, io.EOF
	}
	return block, nil
}

// install receives a snapshot on this goroutine and only then tells Raft, which
// could neither vote nor answer heartbeats while it read from a slow or frozen leader.
func (s *session) install(request *raft.InstallSnapshotRequest) (response *raft.InstallSnapshotResponse, err error) {
	g := s.group
	s.receiving.Lock()
	defer s.receiving.Unlock()
	meta := raft.SnapshotMeta{Index: request.LastLogIndex, Term: request.LastLogTerm, ConfigurationIndex: request.ConfigurationIndex}
	if meta.Configuration, err = decodeConfiguration(request.Configuration); err != nil {
		return nil, err
	}
	err = g.snapshots.receive(meta, &inflow{s.link, 2 * g.stallLimit()}, func() (err error) {
		if err := s.link.conn.SetDeadline(time.Time{}); err != nil {
			return err
		}
		s.deliverMu.Lock()
		defer s.deliverMu.Unlock()
		// Installing wipes the log. If the request is late or repeated, that holds acknowledged entries.
		if meta.Index <= g.snapshots.newest().Index || g.store.holds(meta.Index, meta.Term) {
			response = &raft.InstallSnapshotResponse{Term: g.raft.CurrentTerm(), Success: true}
			return g.store.sync()
		}
		request.Size = 0
		response, err = deliver[raft.InstallSnapshotResponse](s, request, strings.NewReader(""))
		return err
	})
	return response, err
}

// decodeConfiguration returns an error where Raft's function panics.
func decodeConfiguration(data []byte) (configuration raft.Configuration, err error) {
	defer func() {
		if recover() != nil {
			err = wire.ErrMalformed
		}
	}()
	return raft.DecodeConfiguration(data), nil
}
