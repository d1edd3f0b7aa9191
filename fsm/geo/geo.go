// Package geo maps places on Earth to the scores of a sorted set, measures
// between them, and plans searches as ranges of scores.
//
// Scores, distances and the order of a search are Redis's, and are the same on
// every processor. A float64 conversion around a product is there to stop the
// compiler from fusing it with the addition that follows.
package geo

import "math"

const (
	maxLongitude = 180
	// maxLatitude is where the Web Mercator map ends.
	maxLatitude = 85.05112878
	// fullLevel is the number of bits that a score gives to each coordinate.
	fullLevel = 26

	earthRadiusMeters = 6372797.560856
	radiansPerDegree  = math.Pi / 180
)

// Point is a place, in degrees.
type Point struct{ Longitude, Latitude float64 }

// Valid reports whether p lies on the map.
func (p Point) Valid() bool {
	return math.Abs(p.Longitude) <= maxLongitude && math.Abs(p.Latitude) <= maxLatitude
}

// Score returns the score of a valid point.
func (p Point) Score() float64 { return float64(cellAt(p, fullLevel, maxLatitude).code()) }

// FromScore returns the centre of the cell that a score names. Any score gives
// a valid point, since ZADD can put any in a set.
func FromScore(score float64) Point {
	// Go leaves conversions out of range to the processor; these are amd64's in C.
	var code uint64
	switch {
	case score >= 1<<64:
	case score >= 0:
		code = uint64(score)
	default:
		code = uint64(int64(max(score, math.MinInt64)))
	}
	southWest, northEast := cell{gather(code >> 1), gather(code), fullLevel}.corners()
	return Point{
		Longitude: max(-maxLongitude, min(maxLongitude, (southWest.Longitude+northEast.Longitude)/2)),
		Latitude:  max(-maxLatitude, min(maxLatitude, (southWest.Latitude+northEast.Latitude)/2)),
	}
}

// AppendGeohash appends the standard geohash of p, in eleven characters of
// which the last is padding.
func (p Point) AppendGeohash(dst []byte) []byte {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	code := cellAt(p, fullLevel, 90).code()
	for shift := 2*fullLevel - 5; shift >= 0; shift -= 5 {
		dst = append(dst, alphabet[code>>shift&31])
	}
	return append(dst, '0')
}

// Distance returns the meters between two points along a great circle.
func Distance(a, b Point) float64 {
	across := sin((radians(b.Longitude) - radians(a.Longitude)) / 2)
	if across == 0 {
		return meridianDistance(a, b)
	}
	from, to := radians(a.Latitude), radians(b.Latitude)
	along := sin((to - from) / 2)
	haversine := float64(along*along) + float64(cos(from)*cos(to)*across*across)
	return 2 * earthRadiusMeters * asin(math.Sqrt(haversine))
}

func meridianDistance(a, b Point) float64 {
	return earthRadiusMeters * math.Abs(radians(b.Latitude)-radians(a.Latitude))
}

func radians(degrees float64) float64 { return float64(degrees * radiansPerDegree) }

// cell is a rectangle in a grid of 2^level columns and as many rows.
type cell struct {
	column, row uint32
	level       int
}

func cellAt(p Point, level int, latitudeLimit float64) cell {
	index := func(degrees, limit float64) uint32 {
		return uint32((degrees + limit) / (2 * limit) * float64(int(1)<<level))
	}
	return cell{index(p.Longitude, maxLongitude), index(p.Latitude, latitudeLimit), level}
}

func (c cell) corners() (southWest, northEast Point) {
	edge := func(index uint32, limit float64) float64 {
		return float64(float64(index)/float64(int(1)<<c.level)*(2*limit)) - limit
	}
	return Point{edge(c.column, maxLongitude), edge(c.row, maxLatitude)},
		Point{edge(c.column+1, maxLongitude), edge(c.row+1, maxLatitude)}
}

// neighbour returns the cell so many steps east and north, wrapping around.
func (c cell) neighbour(east, north int) cell {
	mask := uint32(1)<<c.level - 1
	if east != 0 {
		c.column = (c.column + uint32(east)) & mask
	}
	if north != 0 {
		c.row = (c.row + uint32(north)) & mask
	}
	return c
}

// code interleaves the column's bits with the row's, so that the cells inside a
// coarser one have consecutive codes.
func (c cell) code() uint64 { return spread(c.column)<<1 | spread(c.row) }

// spread moves bit i to bit 2i.
func spread(n uint32) (code uint64) {
	for i := range 32 {
		code |= uint64(n>>i&1) << (2 * i)
	}
	return code
}

// gather moves bit 2i to bit i. It runs for each candidate of a search, so it
// closes the gaps in five steps rather than bit by bit.
func gather(code uint64) uint32 {
	code &= 0x5555555555555555
	code = (code | code>>1) & 0x3333333333333333
	code = (code | code>>2) & 0x0f0f0f0f0f0f0f0f
	code = (code | code>>4) & 0x00ff00ff00ff00ff
	code = (code | code>>8) & 0x0000ffff0000ffff
	return uint32(code | code>>16)
}
