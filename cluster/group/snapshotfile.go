package group

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/hashicorp/raft"

	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/cluster/raftlog"
	"github.com/flotilla-cache/flotilla/internal/wire"
)

// A snapshot file is a row of blocks, each followed by a checksum of it and its offset:
//
//	version(1) "FLOTSNP" index(8) term(8) configuration index(8) configuration size(8) state size(8)
//	the Raft configuration
//	the state, in blocks of blockBytes
//
// A reader gives out no byte that it has not verified.
const (
	snapshotVersion     = 1
	snapshotMagic       = "FLOTSNP"
	snapshotHeaderBytes = 1 + len(snapshotMagic) + 5*8
	checksumBytes       = 4
	blockBytes          = 256 << 10
	// blocksPerSync keeps small what the log's next sync may have to wait for.
	blocksPerSync = 8
)

func blockChecksum(block []byte, offset int64) uint32 {
	return crc32.Update(uint32(offset), crc32.MakeTable(crc32.Castagnoli), block)
}

type snapshotWriter struct {
	file          disk.File
	configuration []byte
	block         []byte
	offset        int64
	size          int64
	blocks        int
	err           error
}

func newSnapshotWriter(file disk.File, configuration []byte) *snapshotWriter {
	return &snapshotWriter{file: file, configuration: configuration, offset: int64(snapshotHeaderBytes + len(configuration) + 2*checksumBytes)}
}

func (w *snapshotWriter) Write(data []byte) (int, error) {
	written := 0
	for written < len(data) && w.err == nil {
		n := min(len(data)-written, blockBytes-len(w.block))
		w.block = append(w.block, data[written:written+n]...)
		written += n
		if len(w.block) == blockBytes {
			w.flush()
		}
	}
	w.size += int64(written)
	return written, w.err
}

func (w *snapshotWriter) flush() {
	if w.err != nil {
		return
	}
	w.block = binary.LittleEndian.AppendUint32(w.block, blockChecksum(w.block, w.offset))
	_, w.err = w.file.WriteAt(w.block, w.offset)
	w.offset += int64(len(w.block))
	w.block = w.block[:0]
	if w.blocks++; w.blocks%blocksPerSync == 0 && w.err == nil {
		w.err = w.file.Sync()
	}
}

func (w *snapshotWriter) finish(meta *raft.SnapshotMeta) error {
	if len(w.block) > 0 {
		w.flush()
	}
	w.offset = 0
	w.block = append(append(w.block, snapshotVersion), snapshotMagic...)
	for _, field := range [...]uint64{meta.Index, meta.Term, meta.ConfigurationIndex, uint64(len(w.configuration)), uint64(w.size)} {
		w.block = wire.AppendUint64(w.block, field)
	}
	w.flush()
	w.block = append(w.block, w.configuration...)
	w.flush()
	if w.err != nil {
		return w.err
	}
	return w.file.Sync()
}

type snapshotReader struct {
	group  *Group
	file   disk.File
	path   string
	buffer []byte
	unread []byte // of the last block
	offset int64
	left   int64 // of the state, after the last block
}

func (r *snapshotReader) readBlock(size int) ([]byte, error) {
	if cap(r.buffer) < size+checksumBytes {
		r.buffer = make([]byte, size+checksumBytes)
	}
	block := r.buffer[:size+checksumBytes]
	n, err := r.file.ReadAt(block, r.offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read %s: %w", r.path, err)
	}
	if n < len(block) || blockChecksum(block[:size], r.offset) != binary.LittleEndian.Uint32(block[size:]) {
		return nil, &raftlog.DamageError{Path: r.path, Offset: r.offset}
	}
	r.offset += int64(len(block))
	return block[:size], nil
}

func (r *snapshotReader) readHeader() (*raft.SnapshotMeta, error) {
	_, err := r.readBlock(snapshotHeaderBytes)
	if version, newer := raftlog.NewerFormat(r.buffer, snapshotVersion, snapshotMagic); newer {
		return nil, fmt.Errorf("%s has snapshot format %d, and this build reads format %d", r.path, version, snapshotVersion)
	}
	if err != nil {
		return nil, err
	}
	fileBytes, err := r.file.Size()
	if err != nil {
		return nil, err
	}
	header := wire.NewReader(r.buffer[1+len(snapshotMagic):])
	meta := &raft.SnapshotMeta{Version: raft.SnapshotVersionMax, Index: header.Uint64(), Term: header.Uint64(), ConfigurationIndex: header.Uint64()}
	configurationBytes, stateBytes := header.Uint64(), header.Uint64()
	if max(configurationBytes, stateBytes) > uint64(fileBytes) {
		return nil, &raftlog.DamageError{Path: r.path, Offset: fileBytes}
	}
	block, err := r.readBlock(int(configurationBytes))
	if err != nil {
		return nil, err
	}
	if meta.Configuration, err = decodeConfiguration(block); err != nil {
		return nil, &raftlog.DamageError{Path: r.path, Offset: int64(snapshotHeaderBytes + checksumBytes)}
	}
	meta.Size, r.left = int64(stateBytes), int64(stateBytes)
	return meta, nil
}

func (r *snapshotReader) Read(data []byte) (n int, err error) {
	if len(r.unread) == 0 {
		if r.left == 0 {
			return 0, io.EOF
		}
		if err := context.Cause(r.group.ctx); err != nil {
			return 0, err
		}
		if r.unread, err = r.readBlock(int(min(r.left, blockBytes))); err != nil {
			return 0, r.group.fail(err)
		}
		r.left -= int64(len(r.unread))
	}
	n = copy(data, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *snapshotReader) Close() error { return r.file.Close() }
