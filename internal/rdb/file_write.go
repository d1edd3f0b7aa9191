package rdb

import (
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A file is a header, records, opEnd and a checksum. A record starts with a
// value's Type, or with one of these.
const (
	opKeyMeta     Type = 243 // In Valkey, slots that are being imported.
	opSlotInfo    Type = 244
	opFunction    Type = 245
	opModuleAux   Type = 247
	opIdle        Type = 248
	opFrequency   Type = 249
	opAux         Type = 250
	opResize      Type = 251
	opDeadline    Type = 252
	opOldDeadline Type = 253
	opSelect      Type = 254
	opEnd         Type = 255
)

// sequenceField names the auxiliary fields that each hold a sequence's last id, a
// space and its name. Redis passes over fields that it does not know.
const sequenceField = "flotilla-sequence"

// AppendSelect appends the record that puts the keys after it in a database.
func AppendSelect(dst []byte, db int) []byte {
	return appendLength(append(dst, byte(opSelect)), uint64(db))
}

// AppendKey appends a key's record. A deadline of zero is none.
func AppendKey(dst, key []byte, deadline int64, v Value) []byte {
	if deadline != 0 {
		dst = appendMilliseconds(append(dst, byte(opDeadline)), deadline)
	}
	return v.AppendBody(AppendString(append(dst, byte(v.Type)), key))
}

// AppendLibrary appends the record of a library of functions, which needs Redis70.
func AppendLibrary(dst []byte, source string) []byte {
	return AppendString(append(dst, byte(opFunction)), source)
}

// AppendField appends an auxiliary field.
func AppendField(dst []byte, name, value string) []byte {
	return AppendString(AppendString(append(dst, byte(opAux)), name), value)
}

// AppendSequence appends the record of a sequence.
func AppendSequence(dst, name []byte, last int64) []byte {
	return AppendField(dst, sequenceField, fmt.Sprintf("%d %s", last, name))
}

func parseSequence(value []byte) (name []byte, last int64, ok bool) {
	number, rest, found := strings.Cut(string(value), " ")
	last, err := strconv.ParseInt(number, 10, 64)
	return []byte(rest), last, found && err == nil && last >= 0
}

// FileWriter makes a file of the records that are written to it.
type FileWriter struct {
	to  io.Writer
	sum uint64
}

// NewFileWriter writes the header of a file whose records need no later version.
func NewFileWriter(to io.Writer, version Version) (*FileWriter, error) {
	w := &FileWriter{to: to}
	_, err := fmt.Fprintf(w, "REDIS%04d", version)
	return w, err
}

func (w *FileWriter) Write(records []byte) (int, error) {
	w.sum = extendChecksum(w.sum, records)
	return w.to.Write(records)
}

// Finish ends the file.
func (w *FileWriter) Finish() error {
	end := []byte{byte(opEnd)}
	_, err := w.to.Write(binary.LittleEndian.AppendUint64(end, extendChecksum(w.sum, end)))
	return err
}
