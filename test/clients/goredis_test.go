package clients

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func TestGoRedis(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	status := cluster.WaitSettled()
	// By default go-redis repeats a command after some errors, which would hide them.
	for name, options := range map[string]redis.Options{
		"defaults":   {},
		"no retries": {MaxRetries: -1, DB: 1},
		"RESP2":      {MaxRetries: -1, DB: 2, Protocol: 2},
	} {
		t.Run(name, func(t *testing.T) {
			var clients []*redis.Client
			for _, node := range cluster.Nodes {
				own := options
				own.Addr = node.Addr
				client := redis.NewClient(&own)
				defer client.Close()
				clients = append(clients, client)
			}
			for i, writer := range clients {
				reader := clients[(i+1)%len(clients)]
				check(t, writer.FlushDB(t.Context()).Err())
				readWhatAnotherNodeWrote(t, writer, reader, status)
				scanEveryShard(t, writer, reader)
				hearAnotherNode(t, writer, reader)
			}
		})
	}
}

func readWhatAnotherNodeWrote(t *testing.T, writer, reader *redis.Client, status harness.Status) {
	ctx := t.Context()
	for _, key := range status.Keys("string") {
		const value = "binary \x00\xff\r\n"
		check(t, writer.Set(ctx, key, value, time.Hour).Err())
		if got, err := reader.Get(ctx, key).Result(); got != value {
			t.Fatalf("GET %s gave %q, %v", key, got, err)
		}
		if ttl, err := reader.TTL(ctx, key).Result(); ttl <= 0 || ttl > time.Hour {
			t.Fatalf("TTL %s gave %v, %v", key, ttl, err)
		}
		check(t, writer.Del(ctx, key).Err())
		if err := reader.Get(ctx, key).Err(); !errors.Is(err, redis.Nil) {
			t.Fatalf("GET %s after DEL gave %v", key, err)
		}
	}
	for _, key := range status.Keys("hash") {
		fields := map[string]string{"name": "Ada", "born": "1815"}
		check(t, writer.HSet(ctx, key, fields).Err())
		if got, err := reader.HGetAll(ctx, key).Result(); !maps.Equal(got, fields) {
			t.Fatalf("HGETALL %s gave %v, %v", key, got, err)
		}
		if err := reader.Incr(ctx, key).Err(); !redis.HasErrorPrefix(err, "WRONGTYPE") {
			t.Fatalf("INCR of a hash gave %v", err)
		}
		check(t, writer.Del(ctx, key).Err())
	}
}

func scanEveryShard(t *testing.T, writer, reader *redis.Client) {
	ctx := t.Context()
	var want []string
	pipeline := writer.Pipeline()
	for i := range 500 {
		want = append(want, fmt.Sprintf("key:%03d", i))
		pipeline.Incr(ctx, want[i])
	}
	replies, err := pipeline.Exec(ctx)
	check(t, err)
	for _, reply := range replies {
		if reply.(*redis.IntCmd).Val() != 1 {
			t.Fatalf("a first increment gave %v", reply)
		}
	}
	scan := reader.Scan(ctx, 0, "", 50).Iterator()
	got := slices.Sorted(scan.Vals(ctx))
	check(t, scan.Err())
	if got = slices.Compact(got); !slices.Equal(got, want) {
		t.Fatalf("SCAN found %d keys of %d: %v", len(got), len(want), got)
	}
	if size, err := reader.DBSize(ctx).Result(); size != int64(len(want)) {
		t.Fatalf("DBSIZE gave %d, %v", size, err)
	}
}

func hearAnotherNode(t *testing.T, publisher, subscriber *redis.Client) {
	ctx := t.Context()
	subscription := subscriber.Subscribe(ctx, "news")
	defer subscription.Close()
	_, err := subscription.ReceiveTimeout(ctx, harness.Patience)
	check(t, err)
	check(t, publisher.Publish(ctx, "news", "hello").Err())
	received, err := subscription.ReceiveTimeout(ctx, harness.Patience)
	if message, ok := received.(*redis.Message); !ok || message.Payload != "hello" {
		t.Fatalf("received %v, %v", received, err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
