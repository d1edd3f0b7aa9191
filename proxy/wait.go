package proxy

import (
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// assuredReplicas returns how many replicas beside its leader hold any write that
// has been acknowledged.
func (s *Server) assuredReplicas() int {
	state := s.Cluster.Meta().State()
	voters := state.Replicas
	for _, shard := range state.Shards {
		voters = min(voters, len(shard.Replicas)-len(shard.Joining))
	}
	return voters / 2
}

// checkWait checks the last two arguments of WAIT and WAITAOF.
func checkWait(replicas, timeout []byte) error {
	if _, ok := resp.ParseInt(replicas); !ok {
		return errNotInteger
	}
	_, err := command.ParseMillis(timeout)
	return err
}

func (c *conn) waitForReplicas(cmd *fsm.Command) error {
	err := checkWait(cmd.Args[1], cmd.Args[2])
	if err == nil {
		c.reply.Count(c.server.assuredReplicas())
	}
	return err
}

func (c *conn) waitForDisks(cmd *fsm.Command) error {
	local, ok := resp.ParseInt(cmd.Args[1])
	if !ok {
		return errNotInteger
	} else if local != 0 && local != 1 {
		return command.Error("ERR value is out of range, value must between 0 and 1")
	}
	if err := checkWait(cmd.Args[2], cmd.Args[3]); err != nil {
		return err
	}
	durable, replicas := !c.server.Cluster.Meta().State().Memory, 0
	if durable {
		replicas = c.server.assuredReplicas()
	} else if local == 1 {
		return command.Error("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")
	}
	c.reply.Array(2)
	c.reply.Flag(durable)
	c.reply.Count(replicas)
	return nil
}
