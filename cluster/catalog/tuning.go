package catalog

import (
	"math"
)

// InertSettings lists the parameters that tune Redis's own encodings, threads and
// timers. They are checked and kept, so that the tools which set them work, and
// have no effect.
func InertSettings() []Setting {
	count, yesOrNo := integerIn(0, math.MaxInt64), oneOf("yes", "no")
	settings := []Setting{
		{"set-max-intset-entries", "512", count},
		{"set-max-listpack-entries", "128", count},
		{"set-max-listpack-value", "64", count},
		{"list-compress-depth", "0", count},
		{"hll-sparse-max-bytes", "3000", byteCount},
		{"stream-node-max-bytes", "4096", byteCount},
		{"stream-node-max-entries", "100", count},
		{"sanitize-dump-payload", "yes", oneOf("no", "yes", "clients")},
		{"activerehashing", "yes", yesOrNo},
		{"activedefrag", "no", yesOrNo},
		{"active-expire-effort", "1", integerIn(1, 10)},
		{"hz", "10", count},
		{"dynamic-hz", "yes", yesOrNo},
	}
	for _, encoding := range []string{"listpack", "ziplist"} {
		settings = append(settings,
			Setting{"hash-max-" + encoding + "-entries", "512", count},
			Setting{"hash-max-" + encoding + "-value", "64", byteCount},
			Setting{"zset-max-" + encoding + "-entries", "128", count},
			Setting{"zset-max-" + encoding + "-value", "64", byteCount},
			Setting{"list-max-" + encoding + "-size", "-2", integerIn(math.MinInt32, math.MaxInt32)},
		)
	}
	for _, cause := range []string{"eviction", "expire", "server-del", "user-del", "user-flush"} {
		settings = append(settings, Setting{"lazyfree-lazy-" + cause, "no", yesOrNo})
	}
	return settings
}
