package catalog

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	slowerThanSetting    = "slowlog-log-slower-than"
	slowLogLengthSetting = "slowlog-max-len"
	spikeSetting         = "latency-monitor-threshold"
	percentilesSetting   = "latency-tracking-info-percentiles"

	never time.Duration = math.MaxInt64
)

// Monitoring holds the settings of SLOWLOG and LATENCY.
type Monitoring struct {
	// SlowerThan and SpikeFrom are the least times that the slow log and the
	// latency monitor keep. No command reaches one that is turned off.
	SlowerThan, SpikeFrom time.Duration
	SlowLogLength         int
	Percentiles           []float64
}

// WatchesSpikes reports whether the latency monitor is on.
func (m *Monitoring) WatchesSpikes() bool { return m.SpikeFrom != never }

func monitoringSettings() []Setting {
	return []Setting{
		{Name: slowerThanSetting, Default: "10000", Parse: integerIn(-1, math.MaxInt64)},
		{Name: slowLogLengthSetting, Default: "128", Parse: integerIn(0, math.MaxInt64)},
		{Name: spikeSetting, Default: "0", Parse: integerIn(0, math.MaxInt64)},
		{Name: "latency-tracking", Default: "yes"},
		{Name: percentilesSetting, Default: "50 99 99.9", Parse: func(text string) (string, error) {
			percentiles, err := parsePercentiles(text)
			return strings.Trim(fmt.Sprint(percentiles), "[]"), err
		}},
	}
}

func parsePercentiles(text string) (percentiles []float64, err error) {
	const most = 100
	for word := range strings.FieldsSeq(text) {
		percentile, err := strconv.ParseFloat(word, 64)
		switch {
		case err != nil || math.IsNaN(percentile):
			return nil, errors.New("Invalid latency-tracking-info-percentiles parameters") //nolint:staticcheck // Redis's words
		case percentile < 0 || percentile > 100:
			return nil, errors.New("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
		case len(percentiles) == most:
			return nil, fmt.Errorf("at most %d percentiles can be given", most)
		}
		percentiles = append(percentiles, percentile)
	}
	return percentiles, nil
}

func (v *View) monitoring() Monitoring {
	limit := func(name string, least int64, unit time.Duration) time.Duration {
		if n := v.number(name); n >= least && n < int64(never/unit) {
			return time.Duration(n) * unit
		}
		return never
	}
	percentiles, _ := parsePercentiles(v.Setting(percentilesSetting))
	return Monitoring{
		SlowerThan: limit(slowerThanSetting, 0, time.Microsecond), SpikeFrom: limit(spikeSetting, 1, time.Millisecond),
		SlowLogLength: int(v.number(slowLogLengthSetting)), Percentiles: percentiles,
	}
}
