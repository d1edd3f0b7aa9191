package command

import (
	"cmp"
	"slices"

	"github.com/flotilla-cache/flotilla/fsm/geo"
	"github.com/flotilla-cache/flotilla/fsm/keyspace"
	"github.com/flotilla-cache/flotilla/fsm/zset"
)

// geoCenter is how a search names its centre.
type geoCenter uint8

const (
	centerUnset geoCenter = iota
	centerPoint
	centerMember
)

// geoForm is what the name of a search command fixes. The GEORADIUS family has
// its centre and radius in set positions; the GEOSEARCH family has options for them.
type geoForm struct {
	center geoCenter
	stores bool
}

// radiusIndex is where the GEORADIUS family has its radius. A unit and the options follow.
func (f geoForm) radiusIndex() int {
	if f.center == centerPoint {
		return 4
	}
	return 3
}

func (f geoForm) findKeys(args [][]byte, dst []KeyPos) []KeyPos {
	dst = append(dst, KeyPos{1, KeyRead})
	target := 0
	for i := f.radiusIndex() + 2; i+1 < len(args); i++ {
		if is(args[i], "store") || is(args[i], "storedist") {
			i++
			target = i
		}
	}
	if target > 0 {
		dst = append(dst, KeyPos{target, KeyOverwrite})
	}
	return dst
}

// geoQuery is a parsed search.
type geoQuery struct {
	places zset.ZSet
	center geoCenter
	area   geo.Area
	// unit is in meters, and 0 until the area has a shape.
	unit float64
	// order is 1 for nearest first, -1 for farthest first, and 0 for unsorted.
	order int
	// count is 0 for no limit.
	count                         int64
	firstFound                    bool
	withDist, withHash, withCoord bool
	// target is the index of the key to store in, or 0.
	target    int
	storeDist bool
}

func (q *geoQuery) parseCenter(center geoCenter, args [][]byte) (err error) {
	if q.center = center; center == centerPoint {
		q.area.Center, err = parsePoint(args[0], args[1])
		return err
	}
	var found bool
	if q.area.Center, found = placeOf(&q.places, args[0]); !found && q.places.Len() > 0 {
		return Error("ERR could not decode requested zset member")
	}
	return nil
}

func (q *geoQuery) parseRadius(args [][]byte) error {
	radius, err := parseFloat(args[0])
	if err != nil {
		return Error("ERR need numeric radius")
	}
	if radius < 0 {
		return Error("ERR radius cannot be negative")
	}
	q.unit, err = parseUnit(args[1])
	q.area.HalfWidth, q.area.HalfHeight = radius*q.unit, radius*q.unit
	return err
}

func (q *geoQuery) parseBox(args [][]byte) error {
	width, err := parseFloat(args[0])
	if err != nil {
		return Error("ERR need numeric width")
	}
	height, err := parseFloat(args[1])
	if err != nil {
		return Error("ERR need numeric height")
	}
	if width < 0 || height < 0 {
		return Error("ERR height or width cannot be negative")
	}
	q.unit, err = parseUnit(args[2])
	q.area.HalfWidth, q.area.HalfHeight, q.area.Box = width*q.unit/2, height*q.unit/2, true
	return err
}

// parseOption reads the option at args[i], and returns how many values it has.
func (q *geoQuery) parseOption(f geoForm, args [][]byte, i int) (values int, err error) {
	switch name, hasValue := args[i], i+1 < len(args); {
	case is(name, "withdist"):
		q.withDist = true
	case is(name, "withhash"):
		q.withHash = true
	case is(name, "withcoord"):
		q.withCoord = true
	case is(name, "any"):
		q.firstFound = true
	case is(name, "asc"):
		q.order = 1
	case is(name, "desc"):
		q.order = -1
	case hasValue && is(name, "count"):
		if q.count, err = parseInt(args[i+1]); err == nil && q.count <= 0 {
			err = Error("ERR COUNT must be > 0")
		}
		return 1, err
	case f.center == centerUnset:
		return q.parseSearchOption(f, name, args[i+1:])
	case f.stores && hasValue && (is(name, "store") || is(name, "storedist")):
		q.target, q.storeDist = i+1, is(name, "storedist")
		return 1, nil
	default:
		err = errSyntax
	}
	return 0, err
}

// parseSearchOption is parseOption for those of the GEOSEARCH family alone.
func (q *geoQuery) parseSearchOption(f geoForm, name []byte, rest [][]byte) (values int, err error) {
	switch {
	case f.stores && is(name, "storedist"):
		q.storeDist = true
		return 0, nil
	case len(rest) >= 1 && q.center != centerPoint && is(name, "frommember"):
		return 1, q.parseCenter(centerMember, rest)
	case len(rest) >= 2 && q.center != centerMember && is(name, "fromlonlat"):
		return 2, q.parseCenter(centerPoint, rest)
	case len(rest) >= 2 && !q.area.Box && is(name, "byradius"):
		return 2, q.parseRadius(rest)
	case len(rest) >= 3 && (q.area.Box || q.unit == 0) && is(name, "bybox"):
		return 3, q.parseBox(rest)
	}
	return 0, errSyntax
}

// parse looks the source up first, since a centre may be one of its members.
func (q *geoQuery) parse(c *Call, f geoForm) (err error) {
	source := 1
	if f.center == centerUnset && f.stores {
		q.target, source = 1, 2
	}
	if q.places, err = c.readZSet(c.Args[source]); err != nil {
		return err
	}
	next := source + 1
	if f.center != centerUnset {
		next = f.radiusIndex() + 2
		// Redis does not read the radius around a member of a missing key.
		if err = q.parseCenter(f.center, c.Args[2:]); err == nil && (f.center == centerPoint || q.places.Len() > 0) {
			err = q.parseRadius(c.Args[f.radiusIndex():])
		}
	}
	for values := 0; err == nil && next < len(c.Args); next += 1 + values {
		values, err = q.parseOption(f, c.Args, next)
	}
	if err != nil {
		return err
	}
	return q.check(f, c.Args[0])
}

func (q *geoQuery) check(f geoForm, command []byte) error {
	const conflict = " is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
	switch {
	case q.target == 1 && q.details() > 0:
		return Error("ERR GEOSEARCHSTORE" + conflict)
	case q.target > 1 && q.details() > 0:
		return Error("ERR STORE option in GEORADIUS" + conflict)
	case q.center == centerUnset:
		return errorf("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for %s", command)
	case f.center == centerUnset && q.unit == 0:
		return errorf("ERR exactly one of BYRADIUS and BYBOX can be specified for %s", command)
	case q.firstFound && q.count == 0:
		return Error("ERR the ANY argument requires COUNT argument")
	}
	return nil
}

// details returns how many things the reply tells about a place beside its name.
func (q *geoQuery) details() (n int) {
	for _, wanted := range [...]bool{q.withDist, q.withHash, q.withCoord} {
		if wanted {
			n++
		}
	}
	return n
}

// geoMatch is a place in the area, and the position in which it was found.
type geoMatch struct {
	zset.Scored
	meters   float64
	position int
}

func (q *geoQuery) collect() (matches []geoMatch) {
	if q.places.Len() == 0 {
		return nil
	}
	for _, span := range q.area.Spans() {
		from, to := q.places.ScoreRanks(zset.ScoreBound{Score: span.Min}, zset.ScoreBound{Score: span.Max, Exclusive: true})
		for member, score := range q.places.Range(from, to, false) {
			if meters, inside := q.area.Contains(geo.FromScore(score)); inside {
				matches = append(matches, geoMatch{zset.Scored{Member: member, Score: score}, meters, len(matches)})
			}
			if q.firstFound && int64(len(matches)) == q.count {
				return matches
			}
		}
	}
	return matches
}

func (q *geoQuery) run() []geoMatch {
	matches, order := q.collect(), q.order
	if order == 0 && q.count > 0 && !q.firstFound {
		order = 1
	}
	if order != 0 {
		slices.SortFunc(matches, func(a, b geoMatch) int {
			return cmp.Or(order*cmp.Compare(a.meters, b.meters), a.position-b.position)
		})
	}
	if q.count > 0 {
		matches = matches[:min(int64(len(matches)), q.count)]
	}
	return matches
}

func (f geoForm) search(c *Call) error {
	var q geoQuery
	if err := q.parse(c, f); err != nil {
		return err
	}
	switch matches := q.run(); q.target {
	case 0:
		q.reply(c, matches)
	case 1:
		q.store(c, matches, "geosearchstore")
	default:
		q.store(c, matches, "georadiusstore")
	}
	return nil
}

func (q *geoQuery) reply(c *Call, matches []geoMatch) {
	c.Reply.Array(len(matches))
	details := q.details()
	for _, m := range matches {
		if details > 0 {
			c.Reply.Array(1 + details)
		}
		c.Reply.Bulk(m.Member)
		if q.withDist {
			c.replyDistance(m.meters / q.unit)
		}
		if q.withHash {
			c.Reply.Int(int64(m.Score))
		}
		if q.withCoord {
			c.replyPoint(geo.FromScore(m.Score))
		}
	}
}

func (q *geoQuery) store(c *Call, matches []geoMatch, event string) {
	result := c.openZSet(keyspace.Value{})
	for _, m := range matches {
		if q.storeDist {
			m.Score = m.meters / q.unit
		}
		result.Insert(m.Member, m.Score)
	}
	c.storeZSet(c.Args[q.target], &result, event)
}
