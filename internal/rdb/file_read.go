package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
)

// The errors of reading a file, beside those of its source.
var (
	ErrNotRDB   = errors.New("it is not an RDB file")
	ErrCut      = errors.New("it is cut short")
	ErrChecksum = errors.New("it is damaged: its checksum is wrong")
)

const (
	headerSize = 9
	// firstChecksummed is the first version whose files end in a checksum.
	firstChecksummed Version = 5
	// maxKeptBuffer is the most memory that one large record leaves held.
	maxKeptBuffer = 4 << 20
)

// RecordKind says what a Record holds.
type RecordKind uint8

// The kinds of record.
const (
	KeyRecord RecordKind = iota
	LibraryRecord
	SequenceRecord
	// ForeignRecord is a key, or other data, that only another server understands.
	ForeignRecord
)

// Record is one thing in a file. Its slices last until the next is read.
type Record struct {
	Kind RecordKind
	DB   int
	// Name is that of a key or a sequence. It is nil for what has none.
	Name []byte
	// Deadline is when a key expires, in Unix milliseconds, or zero.
	Deadline int64
	Version  Version
	Type     Type
	// Body is a key's value, as it follows the Type in a payload.
	Body []byte
	// Text is the value of a string, or the source of a library.
	Text []byte
	// FieldsExpire says that a hash has a field with a deadline.
	FieldsExpire bool
	// Last is the last id that a sequence issued.
	Last int64
	// What describes a ForeignRecord, as in "module type ReJSON-RL".
	What string
}

// Payload returns a key's value as DUMP does.
func (r *Record) Payload() []byte {
	payload := make([]byte, 0, 1+len(r.Body)+2+checksumSize)
	return Seal(append(append(payload, byte(r.Type)), r.Body...), r.Version)
}

// Decoder returns a Decoder of a key's Body.
func (r *Record) Decoder() *Decoder { return NewDecoder(bytes.NewReader(r.Body)) }

// recorder keeps what has been read through it.
type recorder struct {
	from  io.Reader
	bytes []byte
	ended bool
}

func (r *recorder) Read(buf []byte) (int, error) {
	n, err := r.from.Read(buf)
	r.bytes = append(r.bytes, buf[:n]...)
	r.ended = r.ended || n == 0 && errors.Is(err, io.EOF)
	return n, err
}

// FileReader reads a file's records, and checks each in full.
type FileReader struct {
	in           recorder
	decoder      *Decoder
	version      Version
	db, streamDB int
	sum          uint64
	offset       int64

	record     Record
	name, text []byte
}

// NewFileReader reads a file's header. It never reads beyond the file's end, and
// makes small reads, so from should be buffered.
func NewFileReader(from io.Reader) (*FileReader, error) {
	f := &FileReader{in: recorder{from: from}}
	f.decoder = NewDecoder(&f.in)
	header := f.decoder.fixed(headerSize)
	if f.decoder.err != nil && !f.in.ended {
		return nil, f.decoder.err
	}
	digits, isRedis := bytes.CutPrefix(header, []byte("REDIS"))
	digits, isValkey := bytes.CutPrefix(digits, []byte("VALKEY"))
	number, err := strconv.ParseUint(string(digits), 10, 16)
	switch f.version = Version(number); {
	case err != nil || number == 0 || isRedis == isValkey:
		return nil, ErrNotRDB
	case isRedis && f.version > Redis88, isValkey && f.version != Valkey9:
		return nil, fmt.Errorf("it has the format %s, which is newer than those of Redis 8.8 and Valkey 9", header)
	}
	return f, nil
}

// Offset returns how many bytes have been read.
func (f *FileReader) Offset() int64 { return f.offset + int64(len(f.in.bytes)) }

// StreamDB returns the database in which the writes start that follow a snapshot
// for a replica. It is known after the last record.
func (f *FileReader) StreamDB() int { return f.streamDB }

// Next returns the next record. It gives io.EOF after the last, if the checksum
// is right or the writer left it out.
func (f *FileReader) Next() (*Record, error) {
	f.settle()
	f.record = Record{Version: f.version}
	for d := f.decoder; ; {
		t, more := d.Next()
		if d.require(more) && t == opEnd {
			return nil, f.finish()
		}
		complete := f.read(t)
		switch {
		case d.err != nil:
			return nil, f.failure()
		case complete:
			f.record.DB = f.db
			return &f.record, nil
		}
		f.settle()
	}
}

// settle adds what has been read to the checksum.
func (f *FileReader) settle() {
	f.sum, f.offset = extendChecksum(f.sum, f.in.bytes), f.Offset()
	if f.in.bytes = f.in.bytes[:0]; cap(f.in.bytes) > maxKeptBuffer {
		f.in.bytes, f.text = nil, nil
	}
}

func (f *FileReader) finish() error {
	if f.settle(); f.version < firstChecksummed {
		return io.EOF
	}
	switch sum := binary.LittleEndian.Uint64(f.decoder.fixed(checksumSize)); {
	case f.decoder.err != nil:
		return f.failure()
	case sum != 0 && sum != f.sum:
		return ErrChecksum
	}
	return io.EOF
}

func (f *FileReader) failure() error {
	switch err := f.decoder.err; {
	case f.in.ended:
		return fmt.Errorf("%w, or damaged: it ends after %d bytes", ErrCut, f.Offset())
	case errors.Is(err, ErrMalformed), errors.Is(err, ErrTooLarge):
		return fmt.Errorf("it is damaged after byte %d: %w", f.offset, err)
	default:
		return err
	}
}

// read reads what starts with t, and reports whether that completes a record.
func (f *FileReader) read(t Type) bool {
	d, r := f.decoder, &f.record
	switch t {
	case opSelect:
		f.db = int(min(d.length(), math.MaxInt32))
	case opDeadline:
		r.Deadline = max(d.milliseconds(), 1)
	case opOldDeadline:
		r.Deadline = max(1000*signed(d.fixed(4)), 1)
	case opIdle:
		d.length()
	case opFrequency:
		d.fixed(1)
	case opResize:
		_, _ = d.length(), d.length()
	case opSlotInfo:
		_, _, _ = d.length(), d.length(), d.length()
	case opKeyMeta:
		r.What = d.skipKeyMeta(f.version)
	case opAux:
		return f.readField()
	case opFunction:
		f.text = d.ReadString(f.text)
		r.Kind, r.Text = LibraryRecord, f.text
		return true
	case opModuleAux:
		r.Kind, r.What = ForeignRecord, "the module type "+d.skipModule()
		return true
	default:
		f.readKey(t)
		return true
	}
	return false
}

func (f *FileReader) readField() bool {
	d, r := f.decoder, &f.record
	f.name = d.ReadString(f.name)
	switch f.text = d.ReadString(f.text); string(f.name) {
	case "repl-stream-db":
		db, _ := strconv.Atoi(string(f.text))
		f.streamDB = max(db, 0)
	case sequenceField:
		name, last, ok := parseSequence(f.text)
		r.Kind, r.Name, r.Last = SequenceRecord, name, last
		return d.require(ok)
	}
	return false
}

func (f *FileReader) readKey(t Type) {
	if f.name = f.decoder.ReadString(f.name); f.name == nil {
		f.name = []byte{}
	}
	start := len(f.in.bytes)
	f.record.Name, f.record.Type, f.record.Text = f.name, t, f.text
	f.record.readValue(f.decoder)
	f.record.Body, f.text = f.in.bytes[start:], f.record.Text
}

// readValue checks a value, and notes what is worth knowing of it.
func (r *Record) readValue(d *Decoder) {
	switch r.Type.Kind(r.Version) {
	case String:
		r.Text = d.ReadString(r.Text)
	case Stream:
		d.ReadStream(r.Type, func(StreamID, [][]byte) {})
	case Unsupported:
		r.What = d.skipForeign(r.Type, r.Version)
	default:
		d.ReadItems(r.Type, func(item Item) bool {
			r.FieldsExpire = r.FieldsExpire || item.Deadline != 0
			return true
		})
	}
	if r.What != "" {
		r.Kind = ForeignRecord
	}
}

// ParsePayload returns a record, still without a name, of what DUMP gave.
func ParsePayload(payload []byte) (*Record, error) {
	d, version, err := Open(payload)
	if err != nil {
		return nil, err
	}
	r := &Record{Version: version}
	t, ok := d.Next()
	if d.require(ok) && t == opKeyMeta {
		return &Record{Kind: ForeignRecord, What: d.skipKeyMeta(version)}, d.err
	}
	if r.Type = t; ok {
		r.Body = payload[1 : len(payload)-2-checksumSize]
		r.readValue(d)
	}
	return r, d.err
}

// ParseLibraries returns the sources in what FUNCTION DUMP gave.
func ParseLibraries(payload []byte) (sources []string, err error) {
	d, _, err := Open(payload)
	if err != nil {
		return nil, err
	}
	for t, more := d.Next(); more && d.require(t == opFunction); t, more = d.Next() {
		sources = append(sources, string(d.ReadString(nil)))
	}
	return sources, d.err
}
