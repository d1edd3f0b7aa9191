package blob

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

// modelled is a string and the plain bytes that it must equal.
type modelled struct {
	Blob
	want []byte
}

func (m *modelled) extend(length int) {
	m.Extend(length, nil)
	m.want = append(m.want, make([]byte, max(length-len(m.want), 0))...)
}

func (m *modelled) writeRandom(random *rand.Rand, limit int) {
	data, offset := make([]byte, random.IntN(1<<random.IntN(16))%limit), random.IntN(limit)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	m.extend(offset + len(data))
	m.Write(data, offset)
	copy(m.want[offset:], data)
}

func (m *modelled) bit(offset int) uint64 {
	if offset/8 >= len(m.want) {
		return 0
	}
	return uint64(m.want[offset/8] >> (7 - offset%8) & 1)
}

func randomString(random *rand.Rand, limit int) *modelled {
	m := new(modelled)
	m.extend(1)
	for range 1 + random.IntN(4) {
		m.writeRandom(random, limit)
	}
	return m
}

func TestClonesStayApart(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, limit := range []int{3 * chunkBytes, shelfBytes + 3*chunkBytes} {
		family := []*modelled{new(modelled)}
		for range 400 {
			m := family[random.IntN(len(family))]
			if m.large != nil && len(family) < 6 && random.IntN(30) == 0 {
				family = append(family, &modelled{Open(keyspace.Value{Object: m.large.Clone()}), bytes.Clone(m.want)})
			}
			m.writeRandom(random, limit)
		}
		for i, m := range family {
			if !bytes.Equal(m.Bytes(), m.want) || !m.Equal(m.want) {
				t.Errorf("clone %d of %d differs from its model", i, len(family))
			}
		}
	}
}

func TestEncodingKeepsContentAndHoles(t *testing.T) {
	m := randomString(rand.New(rand.NewPCG(3, 4)), 2*shelfBytes)
	m.extend(3*shelfBytes + 1)
	decoder := Codec().NewDecoder(0)
	if err := m.large.Encode(decoder.Add); err != nil {
		t.Fatal(err)
	}
	decoded, err := decoder.Finish()
	if err != nil || !Open(keyspace.Value{Object: decoded}).Equal(m.want) {
		t.Fatalf("the decoded string differs: %v", err)
	}
	if decoded.Size() > m.large.Size() || decoded.Size() > shelfBytes/8 {
		t.Errorf("%d bytes of memory became %d", m.large.Size(), decoded.Size())
	}
	if _, err := Codec().NewDecoder(0).Finish(); err == nil {
		t.Error("an empty object was accepted")
	}
}

func TestBitsAgreeWithModel(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		m := randomString(random, 1+random.IntN(1<<random.IntN(17)))
		start := random.IntN(8 * m.Len())
		end := start + 1 + random.IntN(8*m.Len()-start)
		count, first := 0, [2]int{-1, -1}
		for at := end - 1; at >= start; at-- {
			count, first[m.bit(at)] = count+int(m.bit(at)), at
		}
		if got := [2]int{m.FindBit(false, start, end), m.FindBit(true, start, end)}; got != first || m.CountBits(start, end) != count {
			t.Fatalf("bits %d to %d: first %v and count %d, want %v and %d", start, end, got, m.CountBits(start, end), first, count)
		}

		offset, width, value := max(random.IntN(3)*8*chunkBytes-random.IntN(80), 0), 1+random.IntN(64), random.Uint64()
		m.extend((offset + width + 7) / 8)
		m.SetField(offset, width, value)
		for i := range width {
			at := offset + i
			m.want[at/8] ^= byte(m.bit(at)^value>>(width-1-i)&1) << (7 - at%8)
		}
		if !m.Equal(m.want) || m.Field(offset, width) != value&(1<<width-1) {
			t.Fatalf("a field of %d bits at %d differs", width, offset)
		}
	}
}

func TestCombineAgreesWithModel(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 40 {
		a, b := randomString(random, 1<<random.IntN(17)), randomString(random, 1<<random.IntN(17))
		for op, combine := range []func(x, y byte) byte{
			And: func(x, y byte) byte { return x & y },
			Or:  func(x, y byte) byte { return x | y },
			Xor: func(x, y byte) byte { return x ^ y },
			Not: func(x, _ byte) byte { return ^x },
		} {
			sources, want := []Blob{a.Blob}, slices.Clone(a.want)
			if Operation(op) != Not {
				sources, want = append(sources, b.Blob), append(want, make([]byte, max(b.Len()-a.Len(), 0))...)
			}
			for i := range want {
				want[i] = combine(want[i], b.Byte(i))
			}
			if !Combine(Operation(op), sources, nil).Equal(want) {
				t.Fatalf("operation %d on %d and %d bytes differs", op, a.Len(), b.Len())
			}
		}
	}
}
