package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-cache/flotilla/cmd/flotilla/remote"
	"github.com/flotilla-cache/flotilla/internal/rdb"
)

// dumpsAtOnce keeps the replies that a source must buffer small.
const dumpsAtOnce = 256

// Scan imports a live source key by key, with commands that managed services
// allow. Each key is whole, but they are not all from one moment.
func Scan(ctx context.Context, options Options, from remote.Endpoint) (Summary, error) {
	return run(ctx, options, func(j *job) error {
		source, err := openSource(ctx, from)
		if err != nil {
			return err
		}
		defer source.close()
		if err := j.scanLibraries(ctx, source.servers[0]); err != nil {
			return err
		}
		j.Progress.show(func() string { return "Copying: " + Count(j.keys.Load(), "key") })
		err = j.write(ctx, func(w *writer) error {
			for _, s := range source.servers {
				if err := w.scanServer(s); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		return source.requireSteady(ctx)
	})
}

func (j *job) scanLibraries(ctx context.Context, s *server) error {
	payload, err := s.Do(ctx, "FUNCTION", "DUMP").Bytes()
	if remote.IsRefusal(err) {
		j.summary.Notes = append(j.summary.Notes, fmt.Sprintf("Copied no functions, as the source refuses FUNCTION DUMP: %.60q.", err))
		return nil
	} else if err != nil {
		return s.blame(err)
	}
	sources, err := rdb.ParseLibraries(payload)
	if err != nil {
		return s.blame(fmt.Errorf("its functions: %w", err))
	}
	return j.loadLibraries(ctx, sources)
}

func (w *writer) scanServer(s *server) error {
	info, err := s.Do(w.ctx, "INFO", "keyspace").Fields()
	if err != nil {
		return s.blame(err)
	}
	// Before Redis 7 there is only PTTL, which is late by the time that its reply takes.
	expiry := "PEXPIRETIME"
	if err := s.Do(w.ctx, expiry, "").Err(); err != nil && !remote.HasErrorPrefix(err, "MOVED") {
		expiry = "PTTL"
	}
	for name := range info {
		db, err := strconv.Atoi(strings.TrimPrefix(name, "db"))
		if err != nil {
			continue
		}
		for cursor, more := "0", true; more; more = cursor != "0" {
			var keys []string
			if keys, cursor, err = scanPage(w.ctx, s.Client, db, cursor); err != nil {
				return s.blame(err)
			}
			for some := range slices.Chunk(keys, dumpsAtOnce) {
				if err := w.copyKeys(s, db, some, expiry); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (w *writer) copyKeys(s *server, db int, keys []string, expiry string) error {
	var requests []request
	for _, key := range keys {
		requests = append(requests, request{"DUMP", key}, request{expiry, key})
	}
	replies, err := exchange(w.ctx, s.Client, db, requests)
	if err != nil {
		return s.blame(err)
	}
	var base int64
	if expiry == "PTTL" {
		base = time.Now().UnixMilli()
	}
	for i, key := range keys {
		const missing = -2
		payload, dumpErr := replies[2*i].Bytes()
		expiryTime, err := replies[2*i+1].Int64()
		if errors.Is(dumpErr, remote.ErrNil) || expiryTime == missing {
			continue
		}
		if err := cmp.Or(dumpErr, err); err != nil {
			return s.blame(err)
		}
		r, err := rdb.ParsePayload(payload)
		if err != nil {
			return s.blame(fmt.Errorf("the key %.60q: %w", key, err))
		}
		if r.DB, r.Name = db, []byte(key); expiryTime >= 0 {
			r.Deadline = base + expiryTime
		}
		if kind, isForeign := kindOf(r); isForeign {
			w.foreign.add(kind, r.Name)
			err = w.foreign.err()
		} else {
			err = w.put(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
