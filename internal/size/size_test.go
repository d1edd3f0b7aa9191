package size

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "010": 10, "100b": 100, "1k": 1000, "1kb": 1024, "1Ki": 1024, "500M": 500e6, "64MB": 64 << 20,
		"1G": 1e9, "1gb": 1 << 30, "1Gi": 1 << 30, "1GiB": 1 << 30, " 2 GB\n": 2 << 30, "1.5Gi": 3 << 29, //nolint:gocritic // the spaces are the point
		"0.1kb": 102, "129e6": 129e6, "2Ti": 2 << 40, "9223372036854775807": 1<<63 - 1,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("%q is %d, %v, want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "plenty", "gb", "-1", "1.5", "1,5gb", "1i", "1gbb", "50%", "0x10", "9223372036854775808", "1e99", "9000Pi"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q is %d, want an error", text, got)
		}
	}
}
