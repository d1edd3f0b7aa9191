package fsm

import (
	"encoding/binary"

	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
	"github.com/flotilla-cache/flotilla/slots"
)

const (
	// ParcelBytes is the usual size of a parcel. Clients' writes share its entry.
	ParcelBytes = 512 << 10
	// maxBacklog bounds the changes that wait. Beyond it, values are sent anew.
	maxBacklog = 256 << 20
)

// Departure is the source's side of an attempt. Only the leader has it.
type Departure struct {
	keys *keyspace.Departure
	// changes wait to be sent, cut into parcels.
	changes [][]byte
	backlog int
	effect  Effects
	spoiled bool
}

// Depart starts to follow the changes of some slots, and spoils any earlier
// departure. It needs the write lock, as does EndDeparture.
func (m *Machine) Depart(leaving *slots.Set) *Departure {
	m.spoilDeparture()
	m.departure = &Departure{keys: m.store.Depart(leaving)}
	return m.departure
}

// EndDeparture ends a departure, unless that has happened.
func (m *Machine) EndDeparture(d *Departure) {
	if m.departure == d {
		m.spoilDeparture()
	}
}

func (m *Machine) spoilDeparture() {
	if d := m.departure; d != nil {
		d.keys.Close()
		d.spoiled, m.departure = true, nil
	}
}

// Done reports whether all has been taken. It needs the read lock.
func (d *Departure) Done() bool { return !d.spoiled && len(d.changes) == 0 && d.keys.Done() }

// Shipment is what a Departure had to send at one moment. It needs no lock.
type Shipment struct {
	// Walked says that only later changes are left, and Last that not even those are.
	Walked, Last bool

	changes [][]byte
	cargo   keyspace.Cargo
}

// Take returns the next shipment, or false if the departure is spoiled. It needs the
// read lock, and only one may run at a time.
func (d *Departure) Take() (Shipment, bool) {
	if d.spoiled {
		return Shipment{}, false
	}
	shipment := Shipment{changes: d.changes, cargo: d.keys.Take(ParcelBytes)}
	d.changes, d.backlog = nil, 0
	shipment.Walked, shipment.Last = d.keys.Walked(), d.Done()
	return shipment, true
}

// Stream passes the contents of one parcel after another, at least one, to send.
func (s Shipment) Stream(send func(changes, frames []byte) error) error {
	var last []byte
	for i, changes := range s.changes {
		if i == len(s.changes)-1 {
			last = changes
		} else if err := send(changes, nil); err != nil {
			return err
		}
	}
	return s.cargo.Stream(ParcelBytes, func(frames []byte) error {
		changes := last
		last = nil
		return send(changes, frames)
	})
}

// run runs a command, which the target of a departure may have to repeat.
func (m *Machine) run(r *Runner, c *Command, request *command.Request, out *resp.Writer) command.Result {
	d := m.departure
	if d == nil || r != &m.runner {
		return r.executor.Run(request, out)
	}
	d.keys.Settle(false)
	result := r.executor.Run(request, out)
	// The target must have all that the command may have read.
	repeatable := d.worthRepeating() && !result.Failed && len(c.Keys) > 0 && !c.Spec.Is(command.HiddenKeys)
	for i := 0; repeatable && i < len(c.Keys); i++ {
		repeatable = d.keys.Level(c.Key(i))
	}
	if repeatable {
		d.repeat(request.Now, d.effect[:0].Command(0, request.DB, request.Seed, c))
	}
	return result
}

// expire removes what is due of a key, which may be one field of a huge hash.
func (m *Machine) expire(db int, key []byte, now int64) {
	d := m.departure
	if d != nil {
		d.keys.Settle(false)
	}
	m.gateFor(db, key, now).Expire(key)
	if d != nil && d.worthRepeating() && d.keys.Level(key) {
		d.repeat(now, d.effect[:0].Expire(db, key))
	}
}

func (d *Departure) worthRepeating() bool { return d.backlog < maxBacklog && d.keys.Costly() }

func (d *Departure) repeat(now int64, effect Effects) {
	if len(d.changes) == 0 || len(d.changes[len(d.changes)-1]) >= ParcelBytes {
		d.changes = append(d.changes, nil)
	}
	last := &d.changes[len(d.changes)-1]
	*last = wire.AppendBytes(binary.AppendVarint(*last, now), effect)
	d.effect, d.backlog = effect, d.backlog+len(effect)
	d.keys.Settle(true)
}
