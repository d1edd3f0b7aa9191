package backup

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/internal/rdb"
	"github.com/flotilla-cache/flotilla/slots"
)

const (
	// absenceLimit is how long the other node's link may be down. A frozen peer
	// raises no error on the backup's own connection.
	absenceLimit  = 10 * time.Second
	watchInterval = 100 * time.Millisecond
	copyBytes     = 256 << 10
)

// order is what a leader is sent, once to reserve and once to capture.
type order struct{ Shard slots.Shard }

// report is what a leader sends once it has reserved, captured and spooled. The
// spool's bytes follow the last.
type report struct {
	Failure string
	Owned   []slots.Range
	Bytes   int64
	Since   rdb.Version
}

// channel is either end of the connection for one shard.
type channel struct {
	conn    net.Conn
	in      *bufio.Reader
	encoder *gob.Encoder
	decoder *gob.Decoder
	// ctx ends at close.
	ctx   context.Context
	close context.CancelFunc
}

func (s *Service) newChannel(ctx context.Context, conn net.Conn, other peer.NodeID) *channel {
	c := &channel{conn: conn, in: bufio.NewReader(conn), encoder: gob.NewEncoder(conn)}
	c.decoder = gob.NewDecoder(c.in)
	c.ctx, c.close = context.WithCancel(ctx)
	go func() {
		defer conn.Close()
		defer c.close()
		for seen := time.Now(); time.Since(seen) < absenceLimit; {
			select {
			case <-c.ctx.Done():
				return
			case <-time.After(watchInterval):
			}
			if links := s.Meta.Links(); other == links.Self() || links.Connected(other) {
				seen = time.Now()
			}
		}
	}()
	return c
}

// part is a shard's share of a backup, as the client's node sees it.
type part struct {
	*channel
	shard   slots.Shard
	leader  peer.NodeID
	owned   []slots.Range
	spooled report
}

func (s *Service) dial(ctx context.Context, node peer.NodeID) (net.Conn, error) {
	if node != s.Meta.Self() {
		return s.Meta.Network().Dial(ctx, node, service)
	}
	near, far := net.Pipe()
	go s.serve(far, node)
	return near, nil
}

func (s *Service) reserve(ctx context.Context, shard slots.Shard, leader peer.NodeID) (*part, error) {
	conn, err := s.dial(ctx, leader)
	if err != nil {
		return nil, err
	}
	p := &part{channel: s.newChannel(ctx, conn, leader), shard: shard, leader: leader}
	if _, err := p.ask(); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *part) capture(ctx context.Context, leader peer.NodeID) error {
	if leader != p.leader {
		return p.blame(errors.New("its leader changed"))
	}
	defer context.AfterFunc(ctx, p.close)()
	captured, err := p.ask()
	p.owned = captured.Owned
	return p.blame(err)
}

func (p *part) awaitSpool(ctx context.Context) (err error) {
	defer context.AfterFunc(ctx, p.close)()
	p.spooled, err = p.receive()
	return p.blame(err)
}

func (p *part) copyTo(w io.Writer) error {
	defer p.close()
	buf := make([]byte, copyBytes)
	for left := p.spooled.Bytes; left > 0; left -= copyBytes {
		piece := buf[:min(left, copyBytes)]
		if _, err := io.ReadFull(p.in, piece); err != nil {
			return p.blame(lost(err))
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

func (p *part) ask() (report, error) {
	if err := p.encoder.Encode(order{p.shard}); err != nil {
		return report{}, lost(err)
	}
	return p.receive()
}

func (p *part) receive() (r report, err error) {
	if err := p.decoder.Decode(&r); err != nil {
		return r, lost(err)
	}
	if r.Failure != "" {
		err = errors.New(r.Failure)
	}
	return r, err
}

func lost(cause error) error { return fmt.Errorf("the connection to its leader was lost (%w)", cause) }

func (p *part) blame(err error) error {
	if err != nil {
		return fmt.Errorf("shard %d: %w", p.shard, err)
	}
	return nil
}
