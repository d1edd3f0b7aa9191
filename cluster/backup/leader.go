package backup

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/shard"
	"github.com/flotilla-cache/flotilla/internal/clock"
	"github.com/flotilla-cache/flotilla/slots"
)

const reservePause = 20 * time.Millisecond

// serve plays a leader's part in one backup.
func (s *Service) serve(conn net.Conn, from peer.NodeID) {
	c := s.newChannel(context.Background(), conn, from)
	defer c.close()
	var wanted order
	if c.decoder.Decode(&wanted) != nil {
		return
	}
	// The other end sends one more order. All after that is its going away.
	ordered := make(chan struct{})
	go func() {
		defer c.close()
		if c.decoder.Decode(new(order)) == nil {
			close(ordered)
			_, _ = c.in.ReadByte()
		}
	}()
	if err := s.spoolAndSend(c, wanted.Shard, ordered); err != nil {
		_ = c.encoder.Encode(report{Failure: err.Error()})
	}
	<-c.ctx.Done()
}

func (s *Service) spoolAndSend(c *channel, id slots.Shard, ordered <-chan struct{}) error {
	spool, err := newSpool(c.ctx, s.Dir)
	if err != nil {
		return err
	}
	defer spool.file.Close()
	if err := s.fill(spool, c, id, ordered); err != nil {
		return err
	}
	if err := c.encoder.Encode(report{Bytes: spool.size, Since: spool.since}); err != nil {
		return err
	}
	if _, err := io.Copy(c.conn, spool.file); err != nil {
		c.close() // A report would be taken for data.
	}
	return nil
}

func (s *Service) fill(spool *spool, c *channel, id slots.Shard, ordered <-chan struct{}) error {
	reservation, err := s.awaitReservation(c.ctx, id)
	if err != nil {
		return err
	}
	defer reservation.Release()
	if err := c.encoder.Encode(report{}); err != nil {
		return err
	}
	select {
	case <-ordered:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	snapshot, err := reservation.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	if err := c.encoder.Encode(report{Owned: snapshot.Owned()}); err != nil {
		return err
	}
	if err := snapshot.Records(clock.Now().UnixMilli(), spool.add); err != nil {
		return err
	}
	return spool.flush()
}

func (s *Service) awaitReservation(ctx context.Context, id slots.Shard) (shard.Reservation, error) {
	for {
		reservation, err := s.Shards.Reserve(id)
		if !errors.Is(err, shard.ErrInSnapshot) {
			return reservation, err
		}
		select {
		case <-ctx.Done():
			return reservation, ctx.Err()
		case <-time.After(reservePause):
		}
	}
}
