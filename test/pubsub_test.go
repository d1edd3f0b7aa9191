package test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func subscriber(node *harness.Node, command, name string) *harness.Conn {
	conn := node.Dial()
	conn.Expect(fmt.Sprintf("[%s %s 1]", command, name), command, name)
	return conn
}

func TestSubscribersOnEveryNodeGetEveryMessageInOrder(t *testing.T) {
	t.Parallel()
	const messages = 20_000
	cluster := harness.StartCluster(t, harness.Steady(3))
	prefixes := map[*harness.Conn]string{}
	for _, node := range cluster.Nodes {
		prefixes[subscriber(node, "subscribe", "news")] = "message news"
		prefixes[subscriber(node, "psubscribe", "n*")] = "pmessage n* news"
	}
	for _, node := range cluster.Nodes {
		publisher := node.Dial()
		for i := range messages {
			publisher.Send("PUBLISH", "news", strconv.Itoa(i))
		}
		check(t, publisher.Flush())
		for range messages {
			publisher.ExpectNext(strconv.Itoa(len(prefixes)))
		}
		for conn, prefix := range prefixes {
			for i := range messages {
				conn.ExpectNext(fmt.Sprintf("[%s %d]", prefix, i))
			}
		}
	}
}

func TestSubscriptionsAreKnownClusterWideOnceAnswered(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	listener, other := cluster.Nodes[0].Dial(), cluster.Nodes[1].Dial()
	for i := range 200 {
		channel := fmt.Sprint("channel:", i)
		listener.Expect("[subscribe "+channel+" 1]", "SUBSCRIBE", channel)
		other.Expect("1", "PUBLISH", channel, "hello")
		listener.ExpectNext("[message " + channel + " hello]")
		listener.Expect("[unsubscribe "+channel+" 0]", "UNSUBSCRIBE")
		other.Expect("0", "PUBLISH", channel, "too late")
	}

	subscriber(cluster.Nodes[0], "subscribe", "plain")
	subscriber(cluster.Nodes[2], "subscribe", "plain")
	subscriber(cluster.Nodes[2], "psubscribe", "x*")
	shard := subscriber(cluster.Nodes[2], "ssubscribe", "shard")
	other.Expect("[plain]", "PUBSUB", "CHANNELS")
	other.Expect("[plain 2 shard 0]", "PUBSUB", "NUMSUB", "plain", "shard")
	other.Expect("1", "PUBSUB", "NUMPAT")
	other.Expect("[shard]", "PUBSUB", "SHARDCHANNELS")
	other.Expect("[shard 1]", "PUBSUB", "SHARDNUMSUB", "shard")
	other.Expect("1", "SPUBLISH", "shard", "hello")
	shard.ExpectNext("[smessage shard hello]")

	cluster.Nodes[2].Kill()
	harness.Eventually(t, "a dead node's subscribers to be forgotten", func() error {
		if got := harness.Format(other.Must("PUBSUB", "NUMSUB", "plain")); got != "[plain 1]" {
			return errors.New(got)
		}
		return nil
	})
}

func TestAMessageFollowsItsPublishersEarlierWrites(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	keys := cluster.WaitSettled().Keys("job")
	publisher, reader := cluster.Nodes[0].Dial(), cluster.Nodes[1].Dial()
	listener := subscriber(cluster.Nodes[1], "subscribe", "jobs")
	for i := range 100 {
		key, job := keys[i%len(keys)], strconv.Itoa(i)
		publisher.Send("SET", key, job)
		publisher.Send("PUBLISH", "jobs", job)
		check(t, publisher.Flush())
		listener.ExpectNext("[message jobs " + job + "]")
		reader.Expect(job, "GET", key)
		check(t, publisher.Drain(2))
	}
}

func TestASlowSubscriberIsDroppedAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	const messageBytes, giveUpBytes = 256 << 10, 512 << 20
	cluster := harness.StartCluster(t, harness.Steady(3))
	publisher := cluster.Nodes[0].Dial()
	slow, healthy := subscriber(cluster.Nodes[1], "subscribe", "c"), subscriber(cluster.Nodes[1], "subscribe", "c")
	padding := strings.Repeat("x", messageBytes)
	for i, receivers := 0, int64(2); receivers == 2; i++ {
		if i*messageBytes > giveUpBytes {
			t.Fatalf("a subscriber that reads nothing is still there after %d MiB", giveUpBytes>>20)
		}
		message := strconv.Itoa(i) + padding
		receivers = publisher.Must("PUBLISH", "c", message).Int
		healthy.ExpectNext("[message c " + message + "]")
	}
	publisher.Expect("1", "PUBLISH", "c", "after")
	healthy.ExpectNext("[message c after]")
	// The deadline is that of the subscription's own reply.
	if _, err := io.Copy(io.Discard, slow); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the slow subscriber's connection is still open")
	}
}
