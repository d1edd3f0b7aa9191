package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// maxSpikes is how many seconds with a spike are kept of each event.
const maxSpikes = 160

// Spike is the longest that an event took in one second.
type Spike struct {
	UnixSeconds, Millis int64
}

// Series is the latest spikes of an event, oldest first. It has at least one.
type Series struct {
	Spikes []Spike
	// MaxMillis covers the spikes that have been dropped too.
	MaxMillis int64
}

func (s *Series) add(spike Spike) {
	s.MaxMillis = max(s.MaxMillis, spike.Millis)
	i, found := slices.BinarySearchFunc(s.Spikes, spike, func(a, b Spike) int { return cmp.Compare(a.UnixSeconds, b.UnixSeconds) })
	if found {
		s.Spikes[i].Millis = max(s.Spikes[i].Millis, spike.Millis)
		return
	}
	s.Spikes = slices.Insert(s.Spikes, i, spike)
	s.Spikes = s.Spikes[max(len(s.Spikes)-maxSpikes, 0):]
}

// Latest returns the newest spike.
func (s Series) Latest() Spike { return s.Spikes[len(s.Spikes)-1] }

// Events holds a series for each name of an event.
type Events map[string]Series

// Add adds another's spikes, and keeps nothing of it.
func (e Events) Add(other Events) {
	for name, more := range other {
		series := e[name]
		series.MaxMillis = max(series.MaxMillis, more.MaxMillis)
		for _, spike := range more.Spikes {
			series.add(spike)
		}
		e[name] = series
	}
}

// Names returns the events' names in order.
func (e Events) Names() []string { return slices.Sorted(maps.Keys(e)) }

// Latency is safe for concurrent use, and its zero value is empty.
type Latency struct {
	mu     sync.Mutex
	events Events
}

// Add notes a spike.
func (l *Latency) Add(event string, spike Spike) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.events == nil {
		l.events = Events{}
	}
	l.events.Add(Events{event: {Spikes: []Spike{spike}}})
}

// Read returns a copy of the events.
func (l *Latency) Read() Events {
	l.mu.Lock()
	defer l.mu.Unlock()
	events := Events{}
	events.Add(l.events)
	return events
}

// Reset forgets the named events, or all if there are no names, and returns
// those that it knew.
func (l *Latency) Reset(names []string) (forgotten []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name := range l.events {
		if len(names) == 0 || slices.Contains(names, name) {
			delete(l.events, name)
			forgotten = append(forgotten, name)
		}
	}
	return forgotten
}

// Graph draws a bar for each of the latest spikes.
func (s Series) Graph(event string, nowUnixSeconds int64) string {
	const bars, width = 20, 50
	byMillis := func(a, b Spike) int { return cmp.Compare(a.Millis, b.Millis) }
	high, low := slices.MaxFunc(s.Spikes, byMillis).Millis, slices.MinFunc(s.Spikes, byMillis).Millis
	var text strings.Builder
	fmt.Fprintf(&text, "%s - high %d ms, low %d ms (all time high %d ms)\n%s\n", event, high, low, s.MaxMillis, strings.Repeat("-", 80))
	for _, spike := range s.Spikes[max(len(s.Spikes)-bars, 0):] {
		bar := strings.Repeat("#", max(int(width*spike.Millis/max(high, 1)), 1))
		fmt.Fprintf(&text, "%7ds ago %7d ms %s\n", nowUnixSeconds-spike.UnixSeconds, spike.Millis, bar)
	}
	return text.String()
}
