package process

import (
	"fmt"
	"os"
)

// ResidentBytes returns the process's memory that is in RAM, or 0 without /proc.
func ResidentBytes() int {
	var mapped, resident int
	text, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(text), &mapped, &resident)
	return resident * os.Getpagesize()
}
