package ids

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/flotilla-cache/flotilla/cluster/meta"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Leases
//
// A lease is a worker number and a range of milliseconds. The metadata keeps, for
// each worker, where its last range ended, and a new one starts there or later.
// So no two leases overlap, and uniqueness rests on no clock: clocks only suggest
// which range to ask for. A lease lives in one process's memory alone, so neither
// a restart nor a copy of the data directory can use it again.
//
// A copy of a node's directory has the node's identity too, and the metadata may
// take its update for a repeat of the original's. So each request carries a random
// token, and counts only if the table then shows that token.
const (
	leaseTable  = "snowflake-leases"
	leaseMillis = 20_000
	// conflictPause spreads out nodes whose requests have collided.
	conflictPause = 10 * time.Millisecond
)

// lease covers the milliseconds from from up to, but not including, until.
type lease struct {
	worker      int64
	from, until int64
	token       uint64
}

func storedLease(table meta.Table, worker int64) lease {
	stored, _ := table.Get(strconv.FormatInt(worker, 10))
	in := wire.NewReader(stored)
	return lease{worker: worker, until: int64(in.Uint64()), token: in.Uint64()}
}

// nextLease returns a lease that reaches leaseMillis beyond at. It extends held,
// unless somebody has taken its worker since.
func nextLease(state *meta.State, held lease, at int64) lease {
	table := state.Table(leaseTable)
	at = max(at, floorOf(state))
	if held.token != 0 && storedLease(table, held.worker).token == held.token {
		return lease{held.worker, held.from, max(at+leaseMillis, held.until), rand.Uint64() | 1}
	}
	// A random choice also keeps apart clusters that know nothing of each other.
	best := storedLease(table, rand.Int64N(workers))
	for first, i := best.worker, int64(1); i < workers && best.until > at; i++ {
		if other := storedLease(table, (first+i)%workers); other.until < best.until {
			best = other
		}
	}
	from := max(at, best.until)
	return lease{best.worker, from, from + leaseMillis, rand.Uint64() | 1}
}

// acquire has the metadata grant the next lease.
func acquire(ctx context.Context, metadata Metadata, held lease, at int64) (lease, error) {
	for ctx.Err() == nil {
		state := metadata.State()
		next := nextLease(state, held, at)
		err := metadata.Update(ctx,
			meta.IfVersion(leaseTable, state.Table(leaseTable).Version()),
			meta.Put(leaseTable, strconv.FormatInt(next.worker, 10), wire.AppendUint64(wire.AppendUint64(nil, uint64(next.until)), next.token)))
		switch {
		case err == nil && storedLease(metadata.State().Table(leaseTable), next.worker).token == next.token:
			return next, nil
		case err != nil && !errors.Is(err, meta.ErrConflict) && !errors.Is(err, meta.ErrUncertain):
			return lease{}, err
		}
		time.Sleep(rand.N(conflictPause))
	}
	return lease{}, meta.ErrUnavailable
}
