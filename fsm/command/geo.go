package command

import (
	"bytes"
	"math"
	"strconv"

	"github.com/flotilla-cache/flotilla/fsm/geo"
	"github.com/flotilla-cache/flotilla/fsm/zset"
)

func geoRows() []Spec {
	const store = Write | DenyOOM | Signals
	read := oneKey(KeyRead)
	differs := []string{
		"Places at equal distance keep the order of an unsorted search. Redis leaves their order to its sort.",
		"A stored distance may differ in its last bit: it is computed without the C library, so that all replicas agree.",
	}
	aroundPoint, aroundMember := geoForm{center: centerPoint, stores: true}, geoForm{center: centerMember, stores: true}
	return []Spec{
		{Name: "geoadd", Arity: -5, Flags: store, KeyAt: oneKey(KeyWrite), Run: geoadd,
			Summary: "Adds places to a sorted set, or moves them."},
		{Name: "geopos", Arity: -2, Flags: ReadOnly, KeyAt: read, Run: geopos,
			Summary: "Returns the longitude and latitude of places."},
		{Name: "geohash", Arity: -2, Flags: ReadOnly, KeyAt: read, Run: geohash,
			Summary: "Returns the geohashes of places."},
		{Name: "geodist", Arity: -4, Flags: ReadOnly, KeyAt: read, Run: geodist,
			Summary: "Returns the distance between two places."},
		{Name: "geosearch", Arity: -7, Flags: ReadOnly, KeyAt: read, Run: geoForm{}.search,
			Summary: "Returns the places in a circle or a box.", Differs: differs[:1]},
		{Name: "geosearchstore", Arity: -8, Flags: store, KeyAt: []KeyRange{keyAt(1, KeyOverwrite), keyAt(2, KeyRead)},
			Run: geoForm{stores: true}.search, Summary: "Stores the places in a circle or a box.", Differs: differs},
		{Name: "georadius", Arity: -6, Flags: store, KeyAt: read, FindKeys: aroundPoint.findKeys, Run: aroundPoint.search,
			Summary: "Returns or stores the places around a point.", Differs: differs},
		{Name: "georadius_ro", Arity: -6, Flags: ReadOnly, KeyAt: read, Run: geoForm{center: centerPoint}.search,
			Summary: "Returns the places around a point.", Differs: differs[:1]},
		{Name: "georadiusbymember", Arity: -5, Flags: store, KeyAt: read, FindKeys: aroundMember.findKeys, Run: aroundMember.search,
			Summary: "Returns or stores the places around another.", Differs: differs},
		{Name: "georadiusbymember_ro", Arity: -5, Flags: ReadOnly, KeyAt: read, Run: geoForm{center: centerMember}.search,
			Summary: "Returns the places around another.", Differs: differs[:1]},
	}
}

func parsePoint(longitude, latitude []byte) (p geo.Point, err error) {
	if p.Longitude, err = parseFloat(longitude); err != nil {
		return p, err
	}
	if p.Latitude, err = parseFloat(latitude); err == nil && !p.Valid() {
		err = errorf("ERR invalid longitude,latitude pair %s,%s", degreesText(p.Longitude), degreesText(p.Latitude))
	}
	return p, err
}

// degreesText is C's %f, which differs from Go's for the infinities.
func degreesText(degrees float64) []byte {
	return bytes.TrimPrefix(bytes.ToLower(strconv.AppendFloat(nil, degrees, 'f', 6, 64)), []byte("+"))
}

// parseUnit returns the meters in a unit of length.
func parseUnit(arg []byte) (float64, error) {
	switch {
	case is(arg, "m"):
		return 1, nil
	case is(arg, "km"):
		return 1000, nil
	case is(arg, "ft"):
		return 0.3048, nil
	case is(arg, "mi"):
		return 1609.34, nil
	}
	return 0, Error("ERR unsupported unit provided. please use M, KM, FT, MI")
}

func placeOf(z *zset.ZSet, member []byte) (geo.Point, bool) {
	score, ok := z.Score(member)
	return geo.FromScore(score), ok
}

// replyPoint writes each coordinate to 17 decimals, less the zeros at the end.
func (c *Call) replyPoint(p geo.Point) {
	c.Reply.Array(2)
	for _, degrees := range [...]float64{p.Longitude, p.Latitude} {
		var buffer [32]byte
		text := strconv.AppendFloat(buffer[:0], degrees, 'f', 17, 64)
		c.Reply.Decimal(bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte(".")))
	}
}

// replyDistance writes four decimals. Redis scales before it rounds, which can
// give another last digit than formatting would.
func (c *Call) replyDistance(distance float64) {
	var buffer [32]byte
	scaled := int64(math.RoundToEven(distance * 1e4))
	text := strconv.AppendInt(buffer[:0], scaled/1e4, 10)
	point := len(text)
	text = strconv.AppendInt(text, 1e4+scaled%1e4, 10)
	text[point] = '.'
	c.Reply.Bulk(text)
}

func geoadd(c *Call) error {
	var options zaddOptions
	triples := options.parse(c.Args[2:], false)
	if len(triples) == 0 || len(triples)%3 != 0 || (options.nx && options.xx) {
		return errSyntax
	}
	scores := make([]float64, 0, 32)
	for i := 0; i < len(triples); i += 3 {
		p, err := parsePoint(triples[i], triples[i+1])
		if err != nil {
			return err
		}
		scores = append(scores, p.Score())
	}
	return c.putScores(options, scores, triples)
}

func geopos(c *Call) error {
	z, err := c.readZSet(c.Args[1])
	c.Reply.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		if p, ok := placeOf(&z, member); ok {
			c.replyPoint(p)
		} else {
			c.Reply.NullArray()
		}
	}
	return err
}

func geohash(c *Call) error {
	z, err := c.readZSet(c.Args[1])
	c.Reply.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		if p, ok := placeOf(&z, member); ok {
			var text [16]byte
			c.Reply.Bulk(p.AppendGeohash(text[:0]))
		} else {
			c.Reply.Null()
		}
	}
	return err
}

func geodist(c *Call) (err error) {
	unit := 1.0
	if len(c.Args) > 5 {
		return errSyntax
	}
	if len(c.Args) == 5 {
		if unit, err = parseUnit(c.Args[4]); err != nil {
			return err
		}
	}
	z, err := c.readZSet(c.Args[1])
	from, hasFrom := placeOf(&z, c.Args[2])
	to, hasTo := placeOf(&z, c.Args[3])
	if hasFrom && hasTo {
		c.replyDistance(geo.Distance(from, to) / unit)
	} else {
		c.Reply.Null()
	}
	return err
}
