package group

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/internal/wire"
)

// A frame is a length (4 bytes), a kind and a body. Each request gets one answer
// of its kind or a refusal. Appends are binary, and the rare rest is JSON. The
// peer handshake has settled the version.
type frameKind byte

const (
	kindHello frameKind = iota + 1
	kindRefusal
	kindAppend
	kindVote
	kindPreVote
	kindTimeoutNow
	kindSnapshot
	kindBlock
)

const (
	frameHeaderBytes = 5
	maxHelloBytes    = 1 << 10
	maxAnswerBytes   = 64 << 10
	// maxAppendBytes bounds an append's entries, unless the first alone is larger.
	maxAppendBytes  = 4 << 20
	maxRequestBytes = MaxProposalBytes + maxAppendBytes
	keptBufferBytes = 2 << 20
	// slowestRate, in bytes a second, stretches deadlines for large transfers.
	slowestRate = 4 << 20
)

func transferTime(bytes int64) time.Duration {
	return time.Duration(bytes) * (time.Second / slowestRate)
}

// link is a connection between two replicas, used by one goroutine at a time.
type link struct {
	conn    net.Conn
	reader  *bufio.Reader
	out     []byte
	timeout time.Duration // the other side's election timeout
	unwatch func() bool
}

func newLink(conn net.Conn) *link {
	return &link{conn: conn, reader: bufio.NewReaderSize(conn, 32<<10)}
}

// allow sets the deadline. If that fails, so does the next read or write.
func (c *link) allow(d time.Duration) { _ = c.conn.SetDeadline(time.Now().Add(d)) }

// frame starts a frame, for the caller to append to and send.
func (c *link) frame(kind frameKind) []byte { return append(c.out[:0], 0, 0, 0, 0, byte(kind)) }

func (c *link) send(frame []byte) error {
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-frameHeaderBytes))
	if cap(frame) <= keptBufferBytes {
		c.out = frame
	}
	_, err := c.conn.Write(frame)
	return err
}

func (c *link) sendJSON(kind frameKind, message any) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return c.send(append(c.frame(kind), body...))
}

// refuse tells why the connection is about to close, if the other side still listens.
func (c *link) refuse(reason error) { _ = c.send(append(c.frame(kindRefusal), reason.Error()...)) }

// read returns the next frame, whose body is the caller's to keep.
func (c *link) read(limit int) (frameKind, []byte, error) {
	header, err := c.reader.Peek(frameHeaderBytes)
	if err != nil {
		return 0, nil, err
	}
	size, kind := int(binary.LittleEndian.Uint32(header)), frameKind(header[4])
	if size > limit {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}
	frame := make([]byte, frameHeaderBytes+size)
	_, err = io.ReadFull(c.reader, frame)
	return kind, frame[frameHeaderBytes:], err
}

func (c *link) readAnswer(want frameKind) ([]byte, error) {
	kind, body, err := c.read(maxAnswerBytes)
	switch {
	case err != nil:
		return nil, err
	case kind == kindRefusal:
		return nil, errors.New(string(body))
	case kind != want:
		return nil, wire.ErrMalformed
	}
	return body, nil
}

func (c *link) readJSON(kind frameKind, answer any) error {
	body, err := c.readAnswer(kind)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, answer)
}

func (c *link) call(kind frameKind, request, answer any) error {
	if err := c.sendJSON(kind, request); err != nil {
		return err
	}
	return c.readJSON(kind, answer)
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0
}

func lastIndexOf(request *raft.AppendEntriesRequest) uint64 {
	return request.PrevLogEntry + uint64(len(request.Entries))
}

// appendRequest encodes an append. goal is what a caught-up replica has applied, or 0 if unknown.
func appendRequest(dst []byte, request *raft.AppendEntriesRequest, goal uint64) []byte {
	for _, field := range [...]uint64{request.Term, request.PrevLogEntry, request.PrevLogTerm, request.LeaderCommitIndex, goal} {
		dst = binary.AppendUvarint(dst, field)
	}
	dst = wire.AppendCount(dst, len(request.Entries))
	for _, entry := range request.Entries {
		dst = wire.AppendBytes(append(binary.AppendUvarint(dst, entry.Term), byte(entry.Type)), entry.Data)
	}
	return dst
}

func decodeRequest(body []byte) (request *raft.AppendEntriesRequest, goal uint64, err error) {
	r := wire.NewReader(body)
	request = &raft.AppendEntriesRequest{Term: r.Uvarint(), PrevLogEntry: r.Uvarint(), PrevLogTerm: r.Uvarint(), LeaderCommitIndex: r.Uvarint()}
	goal = r.Uvarint()
	count := r.Count()
	if count > maxAppendEntries {
		return nil, 0, wire.ErrMalformed
	}
	entries := make([]raft.Log, count)
	request.Entries = make([]*raft.Log, count)
	for i := range entries {
		entries[i] = raft.Log{Index: request.PrevLogEntry + 1 + uint64(i), Term: r.Uvarint(), Type: raft.LogType(r.Byte()), Data: r.Bytes()}
		if kind := entries[i].Type; kind != raft.LogCommand && kind != raft.LogNoop && kind != raft.LogConfiguration {
			r.Fail()
		}
		request.Entries[i] = &entries[i]
	}
	return request, goal, r.Finish()
}

type appendAnswer struct {
	raft.AppendEntriesResponse
	caughtUp bool
	room     int // as the log's Room gives it
}

func (a *appendAnswer) appendTo(dst []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(dst, a.Term), a.LastLog), uint64(a.room))
	for _, flag := range [...]bool{a.Success, a.NoRetryBackoff, a.caughtUp} {
		dst = wire.AppendBool(dst, flag)
	}
	return dst
}

func (a *appendAnswer) decode(body []byte) error {
	r := wire.NewReader(body)
	a.Term, a.LastLog, a.room = r.Uvarint(), r.Uvarint(), int(min(r.Uvarint(), unlimitedRoom))
	a.Success, a.NoRetryBackoff, a.caughtUp = r.Bool(), r.Bool(), r.Bool()
	return r.Finish()
}
