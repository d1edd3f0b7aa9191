package test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/flotilla-cache/flotilla/internal/fault"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/test/harness"
)

// transfer moves an amount, and counts itself in a key that only its client uses.
type transfer struct {
	from, to, tally string
	amount          int
}

// byScript leaves two of its keys undeclared.
func (m transfer) byScript(conn *harness.Conn) (resp.Value, error) {
	const source = `redis.call('DECRBY', KEYS[1], ARGV[3]) redis.call('INCRBY', ARGV[1], ARGV[3]) return redis.call('INCR', ARGV[2])`
	return conn.Do("EVAL", source, "1", m.from, m.to, m.tally, strconv.Itoa(m.amount))
}

func (m transfer) byMulti(conn *harness.Conn) (resp.Value, error) {
	return m.exec(conn, []string{"DECRBY", m.from, strconv.Itoa(m.amount)}, []string{"INCRBY", m.to, strconv.Itoa(m.amount)})
}

// byWatch writes what it has read, so a write that WATCH missed moves the total.
func (m transfer) byWatch(conn *harness.Conn) (resp.Value, error) {
	for {
		conn.Send("WATCH", m.from, m.to)
		if err := conn.Drain(1); err != nil {
			return resp.Value{}, err
		}
		old, err := conn.Do("MGET", m.from, m.to)
		if err != nil {
			return old, err
		}
		count, err := m.exec(conn,
			[]string{"SET", m.from, strconv.Itoa(number(old.Items[0]) - m.amount)}, []string{"SET", m.to, strconv.Itoa(number(old.Items[1]) + m.amount)})
		if err != nil || count.Kind != resp.Null {
			return count, err
		}
	}
}

func (m transfer) exec(conn *harness.Conn, debit, credit []string) (resp.Value, error) {
	for _, command := range [][]string{{"MULTI"}, debit, credit, {"INCR", m.tally}} {
		conn.Send(command...)
	}
	if err := conn.Drain(4); err != nil {
		return resp.Value{}, err
	}
	reply, err := conn.Do("EXEC")
	if err != nil || reply.Kind == resp.Null {
		return reply, err
	}
	return reply.Items[2], nil
}

func number(v resp.Value) int {
	n, _ := strconv.Atoi(string(v.Text))
	return n
}

// audit fails unless the accounts, which began empty, add up to nothing.
func audit(conn *harness.Conn, accounts []string) error {
	balances, err := conn.Do(append([]string{"MGET"}, accounts...)...)
	total := 0
	for _, balance := range balances.Items {
		total += number(balance)
	}
	if err == nil && total != 0 {
		err = fmt.Errorf("the balances %s add up to %d", harness.Format(balances), total)
	}
	return err
}

// crowd is clients that each repeat a step until one fails or they are stopped.
type crowd struct {
	t       *testing.T
	steps   []*atomic.Int64
	stopped atomic.Bool
	running sync.WaitGroup
}

func (c *crowd) add(step func() error) {
	steps := new(atomic.Int64)
	c.steps = append(c.steps, steps)
	c.running.Go(func() {
		for ; !c.stopped.Load(); steps.Add(1) {
			if err := step(); err != nil {
				c.t.Error(err)
				c.stopped.Store(true)
			}
		}
	})
}

// advance waits until every client has made some more steps.
func (c *crowd) advance() {
	c.t.Helper()
	for _, steps := range c.steps {
		goal := steps.Load() + 3
		harness.Eventually(c.t, "every client to get on", func() error {
			if steps.Load() < goal && !c.stopped.Load() {
				return errors.New("one is stuck")
			}
			return nil
		})
	}
}

func (c *crowd) stop() {
	c.stopped.Store(true)
	c.running.Wait()
}

func startBank(t *testing.T, accounts []string, nodes []*harness.Node, name string) *crowd {
	bank := &crowd{t: t}
	t.Cleanup(bank.stop)
	for _, node := range nodes {
		for i, way := range []func(transfer, *harness.Conn) (resp.Value, error){transfer.byMulti, transfer.byWatch, transfer.byScript} {
			conn, random, made := node.Dial(), rand.New(rand.NewPCG(uint64(i), uint64(len(bank.steps)))), int64(0)
			bank.add(func() error {
				pair := random.Perm(len(accounts))
				count, err := way(transfer{accounts[pair[0]], accounts[pair[1]], fmt.Sprint(name, node.Name, i), 1 + random.IntN(99)}, conn)
				if made++; err == nil && count.Int != made {
					err = fmt.Errorf("transfer %d of way %d counted as %d", made, i, count.Int)
				}
				return err
			})
		}
		auditor := node.Dial()
		bank.add(func() error { return audit(auditor, accounts) })
	}
	bank.advance()
	return bank
}

func TestTransfersAcrossShardsSurviveKillsAndPauses(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Patient(3))
	var accounts []string
	for i := range 4 {
		accounts = append(accounts, cluster.WaitSettled().Keys(fmt.Sprint("account", i))...)
	}
	for _, victim := range cluster.Nodes {
		bank := startBank(t, accounts, cluster.Others(victim), "without-"+victim.Name)
		frozen := startBank(t, accounts, []*harness.Node{victim}, "frozen")
		victim.Pause()
		bank.advance()
		victim.Resume()
		frozen.advance()
		frozen.stop()
		cluster.WaitSettled()
		victim.Kill()
		bank.advance()
		cluster.Start()
		bank.advance()
		bank.stop()
		check(t, audit(victim.Dial(), accounts))
	}
}

func TestSurvivorsConcludeWhatADeadCoordinatorBegan(t *testing.T) {
	t.Parallel()
	options := harness.Patient(3)
	options.Binary = harness.FaultyBinary(t)
	cluster := harness.NewCluster(t, options)
	coordinator, plan := cluster.Nodes[0], filepath.Join(t.TempDir(), "plan")
	coordinator.Env = append(coordinator.Env, fault.Variable+"="+plan)
	steps := []struct{ point, want string }{
		{"txn-executed", "[(nil) (nil) (nil)]"}, {"txn-prepared", "[(nil) (nil) (nil)]"}, {"txn-committed", "[1 1 1]"}, {"txn-finished", "[1 1 1]"},
	}
	for _, step := range steps {
		check(t, fault.Plan{CrashAt: step.point}.Save(plan))
		cluster.Start()
		keys, conn := cluster.WaitSettled().Keys(step.point), coordinator.Dial()
		if reply, err := conn.Do("MSET", keys[0], "1", keys[1], "1", keys[2], "1"); err == nil {
			t.Fatalf("the coordinator passed %s, and answered %s", step.point, harness.Format(reply))
		}
		coordinator.Wait()
		survivor := cluster.Nodes[1].Dial()
		survivor.Expect(step.want, append([]string{"MGET"}, keys...)...)
		survivor.SetAll(keys, "free")
	}
}

func TestAnMGETAcrossShardsWritesNoLogEntry(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Steady(3))
	keys, conn := cluster.WaitSettled().Keys("read"), cluster.Nodes[0].Dial()
	conn.SetAll(keys, "v")
	before := cluster.WaitSettled()
	for range 200 {
		conn.Expect("[v v v]", append([]string{"MGET"}, keys...)...)
	}
	for i, shard := range cluster.WaitSettled().Shards {
		if was := before.Shards[i].LogIndex; was == 0 || shard.LogIndex != was {
			t.Errorf("the log of shard %d went from %d to %d", shard.ID, was, shard.LogIndex)
		}
	}
}

func TestAWriteWaitsOutALongScriptThatHoldsItsKey(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Options{Flags: []string{"--request-timeout", "1s", "--election-timeout", "2s"}})
	keys, script, writer := cluster.WaitSettled().Keys("long"), cluster.Nodes[0].Dial(), cluster.Nodes[1].Dial()
	// Nearly all of its time goes to calls, so it runs until its wall time limit.
	script.Send("EVAL", "while true do redis.call('MGET', KEYS[1], KEYS[2]) end", "2", keys[1], keys[2])
	check(t, script.Flush())
	load := &crowd{t: t}
	load.add(func() error {
		_, err := writer.Do("INCR", keys[1])
		return err
	})
	if _, err := script.Receive(); harness.ErrorCode(err) != "ERR" {
		t.Errorf("the endless script ended with %v", err)
	}
	load.advance()
	load.stop()
}

// TestReadersDoNotExpireAKeyThatAScriptHolds lets a key's deadline pass while a
// script, for which time stands still, holds it. Others scan and read meanwhile.
func TestReadersDoNotExpireAKeyThatAScriptHolds(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Patient(3))
	keys, conn := cluster.WaitSettled().Keys("due"), cluster.Nodes[0].Dial()
	readers := &crowd{t: t}
	defer readers.stop()
	for _, command := range [][]string{{"RANDOMKEY"}, {"GET", keys[1]}} {
		reader := cluster.Nodes[1].Dial()
		readers.add(func() error {
			_, err := reader.Do(command...)
			return err
		})
	}
	const dawdle = `if redis.call('EXISTS', KEYS[2]) == 0 then return 'late' end for i = 1, 300 do redis.call('MGET', unpack(KEYS)) end `
	for command, ending := range map[string]string{"EVAL": "redis.call('PERSIST', KEYS[2]) ", "EVAL_RO": ""} {
		for life, reply := 4, "late"; reply == "late"; life *= 2 {
			conn.Must("SET", keys[1], "kept", "PX", strconv.Itoa(life))
			reply = harness.Format(conn.Must(command, dawdle+ending+"return redis.call('GET', KEYS[2])", "2", keys[0], keys[1]))
			if reply != "late" && reply != "kept" {
				t.Fatalf("%s saw a key, and then read %s", command, reply)
			}
		}
		if ending != "" {
			conn.Expect("kept", "GET", keys[1])
		}
	}
}
