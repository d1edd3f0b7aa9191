package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
)

// Live imports a source by acting as a replica of each of its primaries. If it is to
// follow, it goes on to apply their writes, and the end of ctx is the cut-over.
func Live(ctx context.Context, options Options, from remote.Endpoint, follow bool) (Summary, error) {
	return run(ctx, options, func(j *job) error {
		source, err := openSource(ctx, from)
		if err != nil {
			return err
		}
		defer source.close()
		j.holding = follow
		err = j.copySource(ctx, source)
		// Even a part of the data should expire when it is meant to.
		if failure := j.releaseDeadlines(context.WithoutCancel(ctx)); failure != nil {
			err = errors.Join(err, fmt.Errorf("cannot restore the keys' expiry times: %w", failure))
		}
		return err
	})
}

func (j *job) copySource(ctx context.Context, source *source) error {
	// The links outlast ctx, for the cut-over.
	linked, unlink := context.WithCancel(context.WithoutCancel(ctx))
	replicas := make([]*replica, len(source.servers))
	for i, s := range source.servers {
		replicas[i] = &replica{server: s}
		defer replicas[i].close()
	}
	defer unlink()
	stopUnlinking := context.AfterFunc(ctx, unlink)
	snapshots, err := j.fetchAll(linked, replicas)
	if err != nil {
		return err
	}
	if err := source.requireSteady(ctx); err != nil {
		return err
	}
	if err := j.load(ctx, snapshots...); err != nil || !j.holding {
		return err
	}
	if !stopUnlinking() {
		return ctx.Err()
	}
	if err := j.follow(ctx, replicas, unlink); err != nil {
		return err
	}
	return source.requireSteady(context.WithoutCancel(ctx))
}

func (j *job) fetchAll(ctx context.Context, replicas []*replica) (snapshots []*snapshot, err error) {
	var read atomic.Int64
	j.Progress.show(func() string { return "Receiving the snapshot: " + humanize.IBytes(uint64(read.Load())) })
	var fetching errgroup.Group
	for _, r := range replicas {
		fetching.Go(func() error { return j.replicate(ctx, r, &read) })
	}
	err = fetching.Wait()
	for _, r := range replicas {
		snapshots = append(snapshots, r.snapshot)
	}
	return snapshots, err
}

// follow applies the replicas' backlogs, which end at unlink.
func (j *job) follow(cutOver context.Context, replicas []*replica, unlink func()) error {
	j.Progress.show(j.describeLag(replicas))
	working := context.WithoutCancel(cutOver)
	applying, healthy := errgroup.WithContext(working)
	for _, r := range replicas {
		applying.Go(func() error { return newFollower(j, r).run(working) })
	}
	err := catchUp(healthy, replicas)
	if err == nil {
		j.Progress.say("In sync, and following the source. To cut over, stop its writers and then press Ctrl-C.")
		select {
		case <-cutOver.Done():
			j.Progress.say("Cutting over.")
			err = catchUp(healthy, replicas)
		case <-healthy.Done():
		}
	}
	unlink()
	if failure := applying.Wait(); !errors.Is(failure, context.Canceled) {
		return cmp.Or(failure, err)
	}
	return err
}

// catchUp waits until all that the source has done so far is applied.
func catchUp(ctx context.Context, replicas []*replica) error {
	for _, r := range replicas {
		offset, err := r.latestOffset(ctx)
		if err != nil {
			return fmt.Errorf("cannot tell whether every write has arrived: %w", err)
		}
		if err := r.await(ctx, offset); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) describeLag(replicas []*replica) func() string {
	followed, since := int64(0), time.Now()
	return func() string {
		var behind int64
		for _, r := range replicas {
			behind += max(r.received.Load()-r.applied.Load(), 0)
		}
		if now := j.followed.Load(); now != followed {
			followed, since = now, time.Now()
		}
		return fmt.Sprintf("Following: %s applied, %s behind, quiet for %v",
			Count(followed, "write"), humanize.IBytes(uint64(behind)), time.Since(since).Truncate(time.Second))
	}
}
