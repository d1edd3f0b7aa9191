package command

import (
	"github.com/zeebo/xxh3"

	"github.com/flotilla-cache/flotilla/fsm/hll"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

const (
	errNotSketch     Error = "WRONGTYPE Key is not a valid HyperLogLog string value."
	errCorruptSketch Error = "INVALIDOBJ Corrupted HLL object detected"
)

func hyperLogLogRows() []Spec {
	return []Spec{
		{Name: "pfadd", Arity: -2, Flags: Write | DenyOOM | Fast, KeyAt: oneKey(KeyWrite), Run: pfadd,
			Summary: "Adds elements to an approximate count of distinct elements."},
		{Name: "pfcount", Arity: -2, Flags: ReadOnly, KeyAt: []KeyRange{keysFrom(1, -1, KeyRead)}, Run: pfcount,
			Summary: "Estimates how many distinct elements were added to any of the keys.",
			Differs: []string{"It does not cache the count in the string's header, so that it stays a read and needs no log entry. A read-only script may therefore call it."}},
		{Name: "pfmerge", Arity: -2, Flags: Write | DenyOOM, Run: pfmerge,
			KeyAt:   []KeyRange{keyAt(1, KeyReadWrite), keysFrom(2, -1, KeyRead)},
			Summary: "Adds the elements of other approximate counts to the first."},
	}
}

// openSketch takes the result of a lookup. It returns nil for a missing key.
func openSketch(v keyspace.Value, err error) (hll.Sketch, error) {
	if err != nil || !v.Exists() {
		return nil, err
	}
	sketch, ok := hll.Open(stringBytes(v))
	if !ok {
		return nil, errNotSketch
	}
	return sketch, nil
}

// draftSketch returns a copy to change, so that corruption found midway spoils nothing.
func (c *Call) draftSketch(stored hll.Sketch) hll.Sketch {
	if stored == nil {
		return hll.New(c.Scratch())
	}
	return append(c.Scratch(), stored...)
}

func (c *Call) putSketch(key []byte, sketch hll.Sketch) {
	c.Put(key, stringValue(sketch))
	c.Notify(keyspace.ClassString, "pfadd", key)
}

func pfadd(c *Call) error {
	key, elements := c.Args[1], c.Args[2:]
	sketch, err := openSketch(c.Edit(key, keyspace.String))
	if err != nil {
		return err
	}
	for sketch != nil && len(elements) > 0 && sketch.Covers(elements[0]) {
		elements = elements[1:]
	}
	changes := sketch == nil || len(elements) > 0
	if changes {
		sketch = c.draftSketch(sketch)
		for _, element := range elements {
			if sketch, err = sketch.Add(element); err != nil {
				return errCorruptSketch
			}
		}
		c.putSketch(key, sketch)
	}
	c.Reply.Flag(changes)
	return nil
}

func pfcount(c *Call) error {
	if len(c.Args) > 2 {
		return countUnion(c)
	}
	sketch, err := openSketch(c.Read(c.Args[1], keyspace.String))
	if err != nil {
		return err
	}
	var count int64
	if sketch != nil {
		if count, err = c.countSketch(sketch); err != nil {
			return errCorruptSketch
		}
	}
	c.Reply.Int(count)
	return nil
}

// recentCounts does the job of the count that Redis caches in a sketch, which a
// read cannot write here. It goes by a sketch's content, so nothing can make an
// entry stale, and hashing is many times quicker than counting.
type recentCounts [256]struct {
	content xxh3.Uint128
	count   int64
}

func (c *Call) countSketch(sketch hll.Sketch) (int64, error) {
	if c.counts == nil {
		c.counts = new(recentCounts)
	}
	content := xxh3.Hash128Seed(sketch, c.Seed())
	recent := &c.counts[content.Lo%uint64(len(c.counts))]
	if recent.content != content {
		count, err := sketch.Count()
		if err != nil {
			return 0, err
		}
		recent.content, recent.count = content, count
	}
	return recent.count, nil
}

func countUnion(c *Call) error {
	var union hll.Union
	if err := c.uniteSketches(&union); err != nil {
		return err
	}
	c.Reply.Int(union.Count())
	return nil
}

// uniteSketches adds all of the command's keys to union.
func (c *Call) uniteSketches(union *hll.Union) error {
	for _, key := range c.Args[1:] {
		sketch, err := openSketch(c.Read(key, keyspace.String))
		if err != nil {
			return err
		}
		if sketch != nil && union.Add(sketch) != nil {
			return errCorruptSketch
		}
	}
	return nil
}

func pfmerge(c *Call) error {
	var union hll.Union
	if err := c.uniteSketches(&union); err != nil {
		return err
	}
	sketch, err := openSketch(c.Edit(c.Args[1], keyspace.String))
	if err != nil {
		return err
	}
	if sketch, err = c.draftSketch(sketch).Merge(&union); err != nil {
		return errCorruptSketch
	}
	c.putSketch(c.Args[1], sketch)
	c.Reply.OK()
	return nil
}
