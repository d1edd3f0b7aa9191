package geo

import (
	"math"
	"slices"
)

// Area is a circle or a box around a valid point. Its lengths are not negative.
type Area struct {
	Center Point
	// HalfWidth and HalfHeight are in meters. A circle has its radius in both.
	HalfWidth, HalfHeight float64
	Box                   bool
}

// Contains reports whether p is in the area, and if so its meters from the centre.
func (a Area) Contains(p Point) (meters float64, inside bool) {
	if a.Box {
		if meridianDistance(p, a.Center) > a.HalfHeight ||
			Distance(p, Point{a.Center.Longitude, p.Latitude}) > a.HalfWidth {
			return 0, false
		}
		return Distance(a.Center, p), true
	}
	// No path is shorter than the difference in latitude, which is cheap to
	// find. The meter to spare leaves close calls to the real measure.
	if meridianDistance(p, a.Center)-1 > a.HalfHeight {
		return 0, false
	}
	meters = Distance(a.Center, p)
	return meters, meters <= a.HalfWidth
}

// Span is the scores from Min up to, but not including, Max.
type Span struct{ Min, Max float64 }

// Spans returns the scores to look through for points in the area: those of the
// grid cell around the centre, and of the neighbours that the area reaches. An
// unsorted search answers in this order, so the grid and the order are Redis's.
func (a Area) Spans() []Span {
	level := a.estimateLevel()
	home := cellAt(a.Center, level, maxLatitude)
	var southWest, northEast Point
	if level > 1 {
		southWest, northEast = a.bounds()
		if !home.neighboursCover(southWest, northEast) {
			home = cellAt(a.Center, level-1, maxLatitude)
		}
	}
	low, high := home.corners()
	spans := make([]Span, 0, 9)
	for _, step := range [...]struct{ east, north int }{
		{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1},
	} {
		unreached := (step.north < 0 && low.Latitude < southWest.Latitude) ||
			(step.north > 0 && high.Latitude > northEast.Latitude) ||
			(step.east < 0 && low.Longitude < southWest.Longitude) ||
			(step.east > 0 && high.Longitude > northEast.Longitude)
		if unreached && home.level > 1 {
			continue
		}
		code, shift := home.neighbour(step.east, step.north).code(), 2*(fullLevel-home.level)
		if span := (Span{float64(code << shift), float64((code + 1) << shift)}); !slices.Contains(spans, span) {
			spans = append(spans, span)
		}
	}
	return spans
}

// estimateLevel picks a grid whose cells are about as large as the area.
func (a Area) estimateLevel() int {
	const halfEquatorMeters = 20037726.37
	reach := a.HalfWidth
	if a.Box {
		reach = math.Sqrt(float64(a.HalfWidth*a.HalfWidth) + float64(a.HalfHeight*a.HalfHeight))
	}
	if reach == 0 {
		return fullLevel
	}
	level := -1
	for ; reach < halfEquatorMeters; reach *= 2 {
		level++
	}
	// Cells narrow towards the poles.
	for _, latitude := range [...]float64{66, 80} {
		if math.Abs(a.Center.Latitude) > latitude {
			level--
		}
	}
	return max(1, min(fullLevel, level))
}

// bounds returns the corners of a rectangle around the area, which is widest in
// degrees on the side nearer the pole.
func (a Area) bounds() (southWest, northEast Point) {
	tall := a.HalfHeight / earthRadiusMeters / radiansPerDegree
	wide := a.HalfWidth / earthRadiusMeters / cos(radians(math.Abs(a.Center.Latitude)+tall)) / radiansPerDegree
	return Point{a.Center.Longitude - wide, a.Center.Latitude - tall},
		Point{a.Center.Longitude + wide, a.Center.Latitude + tall}
}

func (c cell) neighboursCover(southWest, northEast Point) bool {
	low, _ := c.neighbour(-1, -1).corners()
	_, high := c.neighbour(1, 1).corners()
	return low.Longitude <= southWest.Longitude && low.Latitude <= southWest.Latitude &&
		high.Longitude >= northEast.Longitude && high.Latitude >= northEast.Latitude
}
