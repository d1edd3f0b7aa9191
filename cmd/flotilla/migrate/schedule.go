package migrate

import (
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-cache/flotilla/slots"
)

// tracks is how many ranges the slots are cut into, each with a connection.
const tracks = 32

// schedule spreads a run of writes over connections, and keeps the order of those
// that share a key.
//
// As one pipeline they would take a round of the log for each change of database,
// each command across shards, and each push that follows a write to another shard,
// and so fall behind any busy source. A track's keys are nearly all in one shard,
// where none of that happens.
type schedule struct {
	// stages run one after another, and the tracks of a stage side by side.
	stages []map[track][]request
	// latest is by name alone, which covers MOVE and COPY.
	latest map[string]turn
	// floor is the first stage after the last write that may touch any key.
	floor int
}

type track struct{ db, slotRange int }

type turn struct {
	stage int
	track track
}

// add takes a write and all its keys. With none, it may touch any.
func (s *schedule) add(db int, r request, keys ...[]byte) {
	if len(keys) == 0 {
		s.stages = append(s.stages, map[track][]request{{db: db}: {r}})
		s.floor, s.latest = len(s.stages), nil
		return
	}
	next := turn{s.floor, track{db, int(slots.Of(keys[0])) * tracks / slots.Count}}
	for _, key := range keys {
		if last, seen := s.latest[string(key)]; seen && last.track == next.track {
			next.stage = max(next.stage, last.stage)
		} else if seen {
			next.stage = max(next.stage, last.stage+1)
		}
	}
	if s.latest == nil {
		s.latest = map[string]turn{}
	}
	for _, key := range keys {
		s.latest[string(key)] = next
	}
	if next.stage == len(s.stages) {
		s.stages = append(s.stages, map[track][]request{})
	}
	s.stages[next.stage][next.track] = append(s.stages[next.stage][next.track], r)
}

// run sends every write, and empties the schedule.
func (s *schedule) run(send func(db int, requests []request) error) error {
	stages := s.stages
	*s = schedule{}
	for _, stage := range stages {
		var sending errgroup.Group
		sending.SetLimit(tracks)
		for t, requests := range stage {
			sending.Go(func() error { return send(t.db, requests) })
		}
		if err := sending.Wait(); err != nil {
			return err
		}
	}
	return nil
}
