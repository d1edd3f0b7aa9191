package test

import (
	"flag"
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

var visitorCount = flag.Int("visitors", 200_000, "PFADDs in the one pipeline of the unique visitors recipe")

// kitchen is where a recipe is tried beyond what its page shows.
type kitchen struct {
	*testing.T
	cluster *harness.Cluster
	conn    *harness.Conn
	script  string
	// keys has one key of each shard.
	keys []string
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	status := cluster.WaitSettled()
	trials := map[string]func(kitchen){
		"Sign-on token": kitchen.expireToken, "Unique visitors": kitchen.countVisitors, "Flash sale": kitchen.sellOut,
		"Lock": kitchen.contendForLock, "Rate limiter": kitchen.exceedRate, "Reliable queue": kitchen.abandonJobs,
	}
	var conns []*harness.Conn
	for _, node := range cluster.Nodes {
		conns = append(conns, node.Dial())
	}
	for _, r := range readRecipes(t) {
		trial := trials[r.title]
		delete(trials, r.title)
		t.Run(r.title, func(t *testing.T) {
			conn := harness.Dial(t, cluster.Nodes[0].Addr)
			conn.Must("FLUSHALL")
			r.follow(t, conns)
			if trial != nil {
				trial(kitchen{t, cluster, conn, r.script, status.Keys("trial")})
			}
		})
	}
	for title := range trials {
		t.Errorf("the page lacks the recipe %q", title)
	}
}

// do runs a command for a client of crowd.
type do func(args ...string) string

// crowd runs clients side by side, spread over the nodes. An error fails the
// test, and its command's reply is then "".
func (k kitchen) crowd(clients int, client func(id string, do do)) {
	var all sync.WaitGroup
	for i := range clients {
		conn := harness.Dial(k, k.cluster.Nodes[i%len(k.cluster.Nodes)].Addr)
		all.Go(func() {
			client(fmt.Sprint("client:", i), func(args ...string) string {
				reply, err := conn.Do(args...)
				if err != nil {
					k.Errorf("%.60q: %v", args, err)
					return ""
				}
				return harness.Format(reply)
			})
		})
	}
	all.Wait()
}

func (k kitchen) expireToken() {
	k.conn.Must("SET", "token", "user", "PX", "20")
	harness.Eventually(k, "the token to expire", func() error {
		if reply := k.conn.Must("GET", "token"); reply.Kind != resp.Null {
			return fmt.Errorf("it is %s", reply.Text)
		}
		return nil
	})
	k.conn.Expect("(nil)", "GETEX", "token", "EX", "1800")
}

func (k kitchen) countVisitors() {
	for i := range *visitorCount {
		k.conn.Send("PFADD", "visitors", "user:"+strconv.Itoa(i))
	}
	check(k.T, k.conn.Drain(*visitorCount))
	const threeStandardErrors = 3 * 0.0081
	count := k.conn.Must("PFCOUNT", "visitors").Int
	if math.Abs(float64(count)/float64(*visitorCount)-1) > threeStandardErrors {
		k.Errorf("counted %d of %d visitors", count, *visitorCount)
	}
}

func (k kitchen) sellOut() {
	const stock, clients, triesEach = 60, 50, 3
	k.conn.Must("SET", k.keys[0], strconv.Itoa(stock))
	var sold atomic.Int64
	k.crowd(clients, func(id string, do do) {
		// The third try repeats the first.
		for try := range triesEach {
			if do("EVAL", k.script, "3", k.keys[0], k.keys[1], k.keys[2], fmt.Sprint(id, ":", try%2)) == "yours" {
				sold.Add(1)
			}
		}
	})
	if sold.Load() != stock {
		k.Errorf("sold %d of %d", sold.Load(), stock)
	}
	k.conn.Expect("0", "GET", k.keys[0])
	k.conn.Expect(strconv.Itoa(stock), "SCARD", k.keys[1])
	k.conn.Expect("["+k.keys[1]+"]", "LRANGE", k.keys[2], "0", "-1")
}

// contendForLock guards a counter that is read and written in two steps.
func (k kitchen) contendForLock() {
	const clients, turnsEach = 6, 3
	lock, fence, counter := k.keys[0], k.keys[1], k.keys[2]
	k.conn.Must("SET", counter, "0")
	k.crowd(clients, func(id string, do do) {
		for turns := 0; turns < turnsEach && !k.Failed(); {
			number := do("EVAL", k.script, "2", lock, fence, id, "600000")
			if number == "(nil)" {
				continue
			}
			before, _ := strconv.Atoi(do("GET", counter))
			do("SET", counter, strconv.Itoa(before+1))
			if released := do("DELEX", lock, "IFEQ", id); released != "1" || number != strconv.Itoa(before+1) {
				k.Errorf("holder %s came after %d others, and its release gave %s", number, before, released)
			}
			turns++
		}
	})
	k.conn.Expect(strconv.Itoa(clients*turnsEach), "GET", counter)
}

func (k kitchen) exceedRate() {
	const limit, clients = 7, 30
	var admitted atomic.Int64
	k.crowd(clients, func(id string, do do) {
		if do("EVAL", k.script, "1", "rate", strconv.Itoa(limit), "600000", id) == "1" {
			admitted.Add(1)
		}
	})
	if admitted.Load() != limit {
		k.Errorf("admitted %d with a limit of %d", admitted.Load(), limit)
	}
	harness.Eventually(k, "a short window to move on", func() error {
		if k.conn.Must("EVAL", k.script, "1", "rate", "1", "20", "late").Int != 1 {
			return fmt.Errorf("%d requests still count", k.conn.Must("ZCARD", "rate").Int)
		}
		return nil
	})
}

// abandonJobs has each worker drop its first job, as if it had been restarted.
func (k kitchen) abandonJobs() {
	const workers, jobsEach = 6, 5
	for i := range workers * jobsEach {
		k.conn.Send("LPUSH", "queue", strconv.Itoa(i))
	}
	check(k.T, k.conn.Drain(workers*jobsEach))
	k.crowd(workers, func(id string, do do) {
		do("BLMOVE", "queue", id, "RIGHT", "LEFT", "0")
		do("LMOVE", id, "queue", "LEFT", "RIGHT")
		for range jobsEach {
			job := do("BLMOVE", "queue", id, "RIGHT", "LEFT", "0")
			do("SADD", "done", job)
			do("LREM", id, "1", job)
		}
		if left := do("EXISTS", id); left != "0" {
			k.Errorf("%s still holds a job", id)
		}
	})
	k.conn.Expect(strconv.Itoa(workers*jobsEach), "SCARD", "done")
	k.conn.Expect("0", "LLEN", "queue")
}
