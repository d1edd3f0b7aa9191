package protocol

import (
	"bytes"
	"testing"

	"github.com/flotilla-cache/flotilla/cluster/acl"
	"github.com/flotilla-cache/flotilla/fsm"
	"github.com/flotilla-cache/flotilla/fsm/command"
	"github.com/flotilla-cache/flotilla/internal/resp"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// Whatever a frame holds, a decoder fails or gives something that can be used
// and that encodes to a fixed point.
func FuzzPayloadsDecodeOrFail(f *testing.F) {
	table := command.NewTable()
	recoders := []func(*wire.Reader) []byte{
		func(in *wire.Reader) []byte {
			p := ReadProgram(in, &fsm.Decoder{Table: table})
			if in.Err() != nil {
				return nil
			}
			for _, c := range p.Commands {
				for k := range c.Keys {
					c.KeySlot(k)
				}
			}
			_, _ = acl.DecodePermissions(table, p.Permissions)
			return p.AppendTo(nil)
		},
		func(in *wire.Reader) []byte {
			var o Outcome
			if o.Decode(in); in.Err() != nil {
				return nil
			}
			for i := range o.Len() {
				o.Reply(i)
			}
			return o.AppendTo(nil)
		},
		func(in *wire.Reader) []byte { return new(ReadWaiter(in)).AppendTo(nil) },
		func(in *wire.Reader) []byte { return ReadBatch(in).AppendTo(nil) },
		func(in *wire.Reader) []byte { return new(ReadStep(in)).AppendTo(nil) },
		func(in *wire.Reader) []byte {
			var r StepReply
			r.Decode(in)
			return r.AppendTo(nil)
		},
	}
	keys, mset := []Key{{1, "key"}}, fsm.NewCommand(table.Named("mset"), bytes.Fields([]byte("mset a 1 b 2")), nil)
	program := Program{Run: fsm.Run{Version: resp.V2, Commands: []fsm.Command{mset}}, Watch: Watch{7, keys}, Permissions: "ada\n+@all ~*"}
	outcome := Outcome{Wait: &command.Wait{Group: "group"}, Reads: []string{"key"}, Denials: []acl.Denial{{User: "ada"}}}
	outcome.Replies.OK()
	outcome.EndReply()
	for i, seed := range [][]byte{program.AppendTo(nil), outcome.AppendTo(nil), (&Waiter{Keys: keys}).AppendTo(nil), Batch{}.AppendTo(nil)} {
		f.Add(uint8(i), seed)
	}
	f.Fuzz(func(t *testing.T, kind uint8, payload []byte) {
		recode, in := recoders[int(kind)%len(recoders)], wire.NewReader(payload)
		once := recode(&in)
		if in.Err() != nil {
			return
		}
		if in = wire.NewReader(once); !bytes.Equal(recode(&in), once) || in.Err() != nil {
			t.Errorf("%q does not read back as written", once)
		}
	})
}
