package peer

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"net"
	"slices"
	"sync/atomic"

	"github.com/flotilla-cache/flotilla/internal/nonblock"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// tenure lets a link outlive the secret that let it in. Each heartbeat proves
// every secret that its sender holds, for this connection and direction alone.
// A nil tenure is that of a link without a secret.
type tenure struct {
	network *Network
	pass    *pass
	binding []byte
	theirs  atomic.Pointer[[]byte] // the peer's latest proofs
}

func newTenure(network *Network, conn net.Conn) (*tenure, error) {
	secured, ok := conn.(*tls.Conn)
	if !ok {
		return nil, nil
	}
	t := &tenure{network: network, pass: secured.NetConn().(*nonblock.Spool).Conn.(*pass)}
	t.pass.unbind()
	t.hear(nil)
	state := secured.ConnectionState()
	var err error
	t.binding, err = state.ExportKeyingMaterial("flotilla link", nil, sha256.Size)
	return t, err
}

func (t *tenure) proof(k *key, byDialer bool) []byte {
	mac := hmac.New(sha256.New, k.proofs)
	mac.Write(wire.AppendBool(slices.Clip(t.binding), byDialer))
	return mac.Sum(nil)
}

// proofs returns the payload of a heartbeat.
func (t *tenure) proofs() (payload []byte) {
	if t != nil {
		for _, k := range t.network.keys() {
			payload = append(payload, t.proof(k, t.pass.dialer)...)
		}
	}
	return payload
}

// hear takes in the payload of the peer's heartbeat.
func (t *tenure) hear(payload []byte) {
	if t != nil && len(payload) <= MaxSecrets*sha256.Size {
		t.theirs.Store(&payload)
	}
}

// holds reports whether the peer has shown a secret that this node still has.
func (t *tenure) holds() bool {
	if t == nil || t.pass.key.held.Err() == nil {
		return true
	}
	for _, k := range t.network.keys() {
		want := t.proof(k, !t.pass.dialer)
		for proof := range slices.Chunk(*t.theirs.Load(), sha256.Size) {
			if hmac.Equal(proof, want) {
				return true
			}
		}
	}
	return false
}
