package process

// ResidentBytes returns the most memory that the process has had in RAM: without
// cgo, macOS does not tell how much it has now.
func ResidentBytes() int { return int(usage().Maxrss) }
