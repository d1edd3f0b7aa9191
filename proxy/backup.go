package proxy

import (
	"bytes"
	"context"
	"time"

	"github.com/flotilla-cache/flotilla/fsm"
)

// backupPatience is how long FLOTILLA BACKUP waits for a piece. Answering at
// least so often lets each side notice that the other has gone.
const backupPatience = time.Second

// download is a backup that a connection is fetching.
type download struct {
	ctx    context.Context
	cancel context.CancelFunc
	pieces chan []byte
	// err is set before pieces is closed.
	err error
}

func (s *Server) startDownload() *download {
	d := &download{pieces: make(chan []byte, 1)}
	d.ctx, d.cancel = context.WithCancel(s.stopping)
	s.serving.Go(func() {
		defer close(d.pieces)
		d.err = s.Cluster.Backups().Write(d.ctx, d)
	})
	return d
}

func (d *download) Write(piece []byte) (int, error) {
	select {
	case d.pieces <- bytes.Clone(piece):
		return len(piece), nil
	case <-d.ctx.Done():
		return 0, d.ctx.Err()
	}
}

func (c *conn) nextBackupPiece(*fsm.Command) error {
	if c.download == nil {
		c.download = c.server.startDownload()
	}
	d := c.download
	select {
	case <-time.After(backupPatience):
		c.reply.Bulk(nil)
	case piece, more := <-d.pieces:
		if more {
			c.reply.Bulk(piece)
			break
		}
		if c.endDownload(); d.err != nil {
			return errorf("ERR the backup failed: %v", d.err)
		}
		c.reply.Null()
	}
	return nil
}

func (c *conn) endDownload() {
	if c.download != nil {
		c.download.cancel()
		c.download = nil
	}
}
