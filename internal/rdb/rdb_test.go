package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// The payloads of real servers are tested through RESTORE, in package command.

func TestChecksumOfTheStandardText(t *testing.T) {
	if got := checksum([]byte("123456789")); got != 0xe9c6d914c4b8d9ca {
		t.Errorf("got %x", got)
	}
}

func read(source io.Reader) error {
	d := NewDecoder(source)
	switch t, _ := d.Next(); t.Kind(Redis88) {
	case String:
		d.ReadString(nil)
	case Stream:
		d.ReadStream(t, func(StreamID, [][]byte) {})
	default:
		d.ReadItems(t, func(Item) bool { return true })
	}
	return d.Err()
}

func body(v Value) string { return string(v.AppendBody([]byte{byte(v.Type)})) }

func wrapped(t Type, container string) string {
	return string(AppendString([]byte{byte(t)}, container))
}

func stream(state StreamState, ids ...StreamID) string {
	return body(StreamValue(func(yield func(StreamID, [][]byte) bool) {
		for _, id := range ids {
			yield(id, [][]byte{[]byte("name"), []byte("value")})
		}
	}, int64(len(ids)), state))
}

func TestMalformedValuesAreRefusedCheaply(t *testing.T) {
	const huge = "\x81\x00\x00\x01\x00\x00\x00\x00\x00"
	one, two := StreamID{1, 0}, StreamID{2, 0}
	grouped := func(groups ...StreamGroup) string { return stream(StreamState{Groups: groups}) }
	consumers := []StreamConsumer{{Name: "c"}}
	pending := grouped(StreamGroup{Consumers: consumers, Pending: []StreamPending{{ID: one}}})
	if err := read(strings.NewReader(pending)); err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]string{
		"string beyond the input":  "\x00" + huge + "abc",
		"count beyond the input":   "\x01" + huge + "\x01a",
		"LZF beyond its ratio":     "\x00\xc3\x02\x80\x7f\x00\x00\x00\x00a",
		"LZF before its start":     "\x00\xc3\x04\x04\x00a\x20\x05",
		"LZF short of its size":    "\x00\xc3\x02\x02\x00a",
		"empty list":               "\x01\x00",
		"empty quicklist":          "\x12\x01\x02\x07\x07\x00\x00\x00\x00\x00\xff",
		"NaN":                      body(CollectionValue(SortedSet, slices.Values([]Item{{Score: math.NaN()}}))),
		"NaN as text":              "\x03\x01\x01a\x03nan",
		"intset out of order":      wrapped(typeSetIntset, "\x02\x00\x00\x00\x02\x00\x00\x00\x02\x00\x01\x00"),
		"intset of no width":       wrapped(typeSetIntset, "\x00\x00\x00\x00\x01\x00\x00\x00\x02"),
		"listpack miscounted":      wrapped(typeSetListpack, "\x09\x00\x00\x00\x02\x00\x01\x01\xff"),
		"listpack back length":     wrapped(typeSetListpack, "\x09\x00\x00\x00\x01\x00\x01\x02\xff"),
		"field without a value":    wrapped(typeHashListpack, "\x09\x00\x00\x00\x01\x00\x01\x01\xff"),
		"ziplist with wrong tail":  wrapped(typeListZiplist, "\x0d\x00\x00\x00\x0b\x00\x00\x00\x01\x00\x00\xf2\xff"),
		"entries out of order":     stream(StreamState{Last: two, Added: 2}, two, one),
		"entry twice":              stream(StreamState{Last: two, Added: 2}, one, one),
		"entry beyond the last ID": stream(StreamState{Last: one, Added: 1}, two),
		"fewer added than held":    stream(StreamState{Last: one}, one),
		"group twice":              grouped(StreamGroup{}, StreamGroup{}),
		"consumer twice":           grouped(StreamGroup{Consumers: append(consumers, consumers...)}),
		"pending twice":            grouped(StreamGroup{Consumers: consumers, Pending: []StreamPending{{ID: one}, {ID: one}}}),
		"pending for nobody":       pending[:len(pending)-rawIDSize-1] + "\x00",
		"owned but not pending":    pending[:len(pending)-1] + "\x01",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := read(strings.NewReader(value))
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrMalformed) || allocated > 1<<20 {
			t.Errorf("%s: %v, after allocating %d bytes", name, err, allocated)
		}
	}
}

func TestSharedFieldNamesCountAsExpansion(t *testing.T) {
	var node nodeWriter
	pairs := [][]byte{make([]byte, 1<<20), nil}
	node.reset(StreamID{}, pairs)
	for ms := range uint64(5000) {
		node.names[0] = pairs[0] // The same memory compares at once.
		node.add(StreamID{Ms: ms + 1}, pairs)
	}
	if err := read(bytes.NewReader(node.appendTo([]byte{byte(typeStream1), 1}))); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestSourceErrorsAreKept(t *testing.T) {
	source := io.MultiReader(strings.NewReader("\x00\x05ab"), iotest.ErrReader(iotest.ErrTimeout))
	if err := read(source); !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestListpackReadsBackAtEachWidth(t *testing.T) {
	for _, size := range []int{0, 63, 64, 125, 126, 4095, 4096, 16377, 16378, 16379, 1<<21 - 7, 1<<21 - 6, 1<<21 - 5} {
		var l listpack
		text := bytes.Repeat([]byte("x"), size)
		l.addText(text)
		header := binary.LittleEndian.AppendUint32(nil, uint32(listpackHeaderSize+TextSize(text)+1))
		p := openListpack(slices.Concat(header, []byte{1, 0}, l.elements, []byte{endMark}))
		if got := p.text(); !bytes.Equal(got, text) || !p.complete() {
			t.Errorf("%d bytes came back as %d", size, len(got))
		}
	}
}
