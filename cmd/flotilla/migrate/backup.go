package migrate

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
)

// Backup writes the cluster to out as an RDB file, and checks it on the way.
func Backup(ctx context.Context, cluster *remote.Client, out io.Writer, progress *Progress) (Summary, error) {
	var read atomic.Int64
	progress.show(func() string {
		if bytes := read.Load(); bytes > 0 {
			return "Receiving: " + humanize.IBytes(uint64(bytes))
		}
		return "Waiting for the shards to write their snapshots"
	})
	d := &download{ctx: ctx, cluster: cluster, out: out}
	c, err := survey(bufio.NewReaderSize(stoppable{ctx, d, &read}, bufferBytes), new(foreign))
	if d.err == nil && err != nil && ctx.Err() == nil {
		err = fmt.Errorf("the backup is no good: %w", err)
	}
	return Summary{Keys: c.keys, Libraries: int64(len(c.libraries)), Sequences: int64(len(c.sequences))}, cmp.Or(d.err, err)
}

// download reads a backup, and copies it to out.
type download struct {
	ctx     context.Context
	cluster *remote.Client
	out     io.Writer
	unread  []byte
	ended   bool
	err     error
}

func (d *download) Read(buf []byte) (int, error) {
	if len(d.unread) == 0 && d.ended {
		return 0, io.EOF
	}
	for len(d.unread) == 0 && !d.ended {
		if d.err = d.fetch(); d.err != nil {
			return 0, d.err
		}
	}
	n := copy(buf, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func (d *download) fetch() error {
	piece, err := d.cluster.Do(d.ctx, "FLOTILLA", "BACKUP").Bytes()
	if d.ended = errors.Is(err, remote.ErrNil); d.ended {
		return nil
	} else if err != nil {
		return err
	}
	d.unread = piece
	_, err = d.out.Write(d.unread)
	return err
}
