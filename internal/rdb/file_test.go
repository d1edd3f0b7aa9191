package rdb

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
)

func sampleFile() []byte {
	hash := CollectionValue(Hash, slices.Values([]Item{{Name: []byte("field"), Value: []byte("value"), Deadline: 9000}}))
	records := AppendSequence(AppendLibrary(nil, "source"), []byte("order ids"), 41)
	records = AppendKey(AppendSelect(records, 3), []byte("text"), 5000, StringValue([]byte("hello")))
	records = AppendKey(records, []byte("hash"), 0, hash)
	// An array with a cursor and one integer, as Redis 8.8 writes it.
	records = append(records, "\x1c\x01a\x01\x01\x01\x04\x01\x0c\x00\x00\x00\x00\x00\x00\x00"...)
	var content bytes.Buffer
	file, _ := NewFileWriter(&content, Redis88)
	_, _ = file.Write(records)
	_ = file.Finish()
	return content.Bytes()
}

func readFile(content []byte, visit func(*Record)) error {
	file, err := NewFileReader(bytes.NewReader(content))
	for err == nil {
		var r *Record
		if r, err = file.Next(); err == nil {
			visit(r)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
	}
	return err
}

func TestFileKeepsItsRecords(t *testing.T) {
	checks := []func(*Record) bool{
		func(r *Record) bool { return r.Kind == LibraryRecord && string(r.Text) == "source" },
		func(r *Record) bool { return r.Kind == SequenceRecord && string(r.Name) == "order ids" && r.Last == 41 },
		func(r *Record) bool { return r.DB == 3 && r.Deadline == 5000 && string(r.Text) == "hello" },
		func(r *Record) bool {
			again, err := ParsePayload(r.Payload())
			return err == nil && r.Deadline == 0 && r.FieldsExpire && again.FieldsExpire && bytes.Equal(again.Body, r.Body)
		},
		func(r *Record) bool { return r.Kind == ForeignRecord && string(r.Name) == "a" },
	}
	err := readFile(sampleFile(), func(r *Record) {
		if !checks[0](r) {
			t.Errorf("unexpected record %+v", r)
		}
		checks = checks[1:]
	})
	if err != nil || len(checks) > 0 {
		t.Fatalf("%d records are missing: %v", len(checks), err)
	}
}

func TestEveryCutAndFlippedBitIsRefused(t *testing.T) {
	content := sampleFile()
	for at := range content {
		if err := readFile(content[:at], func(*Record) {}); !errors.Is(err, ErrCut) && !errors.Is(err, ErrNotRDB) {
			t.Errorf("cut at %d: %v", at, err)
		}
		for bit := range 8 {
			damaged := slices.Clone(content)
			if damaged[at] ^= 1 << bit; readFile(damaged, func(*Record) {}) == nil {
				t.Errorf("bit %d of byte %d went unnoticed", bit, at)
			}
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add(sampleFile())
	f.Fuzz(func(t *testing.T, content []byte) {
		_ = readFile(content, func(r *Record) {
			if r.Kind != KeyRecord {
				return
			}
			if _, err := ParsePayload(r.Payload()); err != nil {
				t.Fatalf("a key that was read has a bad payload: %v", err)
			}
		})
	})
}
