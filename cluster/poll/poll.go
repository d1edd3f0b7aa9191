// Package poll lets a node ask the others about themselves: their replicas, their
// clients, their logs. Questions and answers travel as JSON, so binary data must
// be a []byte. It is not for the data path.
package poll

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"

	"github.com/flotilla-cache/flotilla/cluster/peer"
	"github.com/flotilla-cache/flotilla/cluster/protocol"
)

// Desk takes the questions that reach a node.
type Desk struct {
	links  *peer.Links
	topics map[string]func(question []byte) []byte
}

// NewDesk returns a desk on links, which must not have started yet.
func NewDesk(links *peer.Links) *Desk {
	d := &Desk{links: links, topics: map[string]func([]byte) []byte{}}
	links.Handle(protocol.Poll, func(request peer.Request) {
		name, question, _ := bytes.Cut(request.Payload, []byte(" "))
		if answer := d.topics[string(name)]; answer != nil {
			go func() { request.Reply(answer(question)) }()
		} else {
			request.Reply(nil)
		}
	})
	return d
}

// Topic is one kind of question, Q, with its answer, A.
type Topic[Q, A any] struct {
	links *peer.Links
	name  string
}

// NewTopic says how this node answers a question, before the links start. Each
// answer is made on a goroutine of its own.
func NewTopic[Q, A any](d *Desk, name string, answer func(Q) A) Topic[Q, A] {
	d.topics[name] = func(encoded []byte) []byte {
		var question Q
		if json.Unmarshal(encoded, &question) != nil {
			return nil
		}
		return encode(answer(question))
	}
	return Topic[Q, A]{d.links, name}
}

func encode[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic("poll: " + err.Error())
	}
	return encoded
}

func (t Topic[Q, A]) request(question Q) []byte {
	return append([]byte(t.name+" "), encode(question)...)
}

// Go asks one node without waiting. done must not block.
func (t Topic[Q, A]) Go(node peer.NodeID, question Q, done func(A, error)) {
	t.links.Go(node, protocol.Poll, t.request(question), func(encoded []byte, err error) { done(decode[A](encoded, err)) })
}

// Ask asks one node, which may be this one.
func (t Topic[Q, A]) Ask(ctx context.Context, node peer.NodeID, question Q) (A, error) {
	return decode[A](t.links.Call(ctx, node, protocol.Poll, t.request(question)))
}

func decode[A any](encoded []byte, err error) (A, error) {
	var answer A
	if err == nil {
		err = json.Unmarshal(encoded, &answer)
	}
	return answer, err
}

// AskAll asks this node and every connected one, and returns the answers that
// arrive before ctx ends.
func (t Topic[Q, A]) AskAll(ctx context.Context, question Q) map[peer.NodeID]A {
	var mu sync.Mutex
	var all sync.WaitGroup
	answers := map[peer.NodeID]A{}
	for _, node := range append(t.links.ConnectedNodes(), t.links.Self()) {
		all.Go(func() {
			if answer, err := t.Ask(ctx, node, question); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[node] = answer
			}
		})
	}
	all.Wait()
	return answers
}
