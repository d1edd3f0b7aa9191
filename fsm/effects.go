package fsm

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Effects are the changes that tentative work made, encoded for replay. They
// are commands where possible, so their size does not depend on the values'.
type Effects []byte

type effectKind byte

const (
	effectCommand effectKind = iota + 1
	effectPut
	effectExpire
)

// Notice is a keyspace notification about a Value's key.
type Notice struct {
	Class keyspace.Class
	Name  string
}

// Value is a whole key on its way between shards.
type Value struct {
	DB  int
	Key []byte
	// Exported is what keyspace.Export gave, or empty for a key that is gone.
	Exported []byte
	// Notices are those of the command that made the value.
	Notices []Notice
}

// AppendTo appends the value's encoding.
func (v *Value) AppendTo(dst []byte) []byte {
	dst = wire.AppendLarge(wire.AppendBytes(append(dst, byte(v.DB)), v.Key), v.Exported)
	dst = wire.AppendCount(dst, len(v.Notices))
	for _, n := range v.Notices {
		dst = wire.AppendBytes(append(dst, byte(n.Class)), n.Name)
	}
	return dst
}

// ReadValue reads what AppendTo wrote.
func ReadValue(in *wire.Reader) Value {
	return Value{readDB(in), in.Bytes(), in.Bytes(), wire.ReadList(in, func(in *wire.Reader) Notice {
		return Notice{keyspace.Class(in.Byte()), in.Text()}
	})}
}

// Store puts the value in place, through a gate that has begun in its database.
func (v *Value) Store(gate *keyspace.Gate, config *keyspace.Config) error {
	if len(v.Exported) == 0 {
		gate.Remove(v.Key)
	} else {
		entry, err := config.Import(v.Exported)
		if err != nil {
			return err
		}
		gate.Replace(v.Key, entry.Value, entry.Deadline)
	}
	for _, n := range v.Notices {
		gate.Notify(n.Class, n.Name, v.Key)
	}
	return nil
}

// Command adds a command, with the seed that it ran with.
func (e Effects) Command(client uint64, db int, seed uint64, c *Command) Effects {
	return c.AppendTo(wire.AppendUint64(e.begin(effectCommand, client, db), seed))
}

// Put adds the storing of a whole value.
func (e Effects) Put(client uint64, v *Value) Effects {
	return v.AppendTo(e.begin(effectPut, client, v.DB))
}

// Expire adds the removal of what is due of a key.
func (e Effects) Expire(db int, key []byte) Effects {
	return wire.AppendBytes(e.begin(effectExpire, 0, db), key)
}

func (e Effects) begin(kind effectKind, client uint64, db int) Effects {
	return append(binary.AppendUvarint(append(e, byte(kind)), client), byte(db))
}

// replay applies effects as of the time at which they were tried out.
func (m *Machine) replay(effects Effects, now int64) error {
	for in := wire.NewReader(effects); in.Len() > 0; {
		kind, client, db := effectKind(in.Byte()), in.Uvarint(), readDB(&in)
		switch kind {
		case effectCommand:
			seed, c := in.Uint64(), m.runner.Decoder.Command(&in)
			if in.Err() != nil || c.Spec.Run == nil {
				return wire.ErrMalformed
			}
			m.result.Reset(0)
			request := c.Request(db, now, seed)
			m.run(&m.runner, &c, &request, &m.result.Replies)
			m.stamp(&c)
			m.runner.changes++
		case effectPut:
			m.runner.changes++
			value := ReadValue(&in)
			if err := in.Err(); err != nil {
				return err
			}
			if err := value.Store(m.gateFor(db, value.Key, now), &m.config); err != nil {
				return err
			}
		case effectExpire:
			m.expire(db, in.Bytes(), now)
		default:
			return wire.ErrMalformed
		}
		m.attribute(client)
	}
	return nil
}
