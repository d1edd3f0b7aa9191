// Package fault lets tests step the clock and break the disk of a real process.
// Only a build with the tag "faults" looks at a Plan.
package fault

import (
	"encoding/json"
	"os"
	"time"
)

// Variable names the environment variable that holds the path of a process's Plan.
const Variable = "FAULT_PLAN"

// Holding is what a process prints when it has reached Plan.HoldAt.
const Holding = "holding at "

// Disk is a way for the files of logs and snapshots to behave.
type Disk string

// In every one of them, bytes reach the real file only when they are synced. So
// killing the process is a power loss.
const (
	Healthy Disk = ""
	Slow    Disk = "slow"    // a sync takes a while, and can be torn
	Hung    Disk = "hung"    // a sync does not return
	Failing Disk = "failing" // a sync fails, and its bytes are lost
	Full    Disk = "full"    // no file can be made or grow
)

// Plan is what is wrong with a process at present.
type Plan struct {
	ClockOffset time.Duration
	Disk        Disk
	// CrashAt names the point, passed to Reach, at which the process dies.
	CrashAt string
	// HoldAt names a point at which whoever reaches it prints Holding, and waits
	// until the plan changes.
	HoldAt string
}

// Save puts the plan into effect, within some milliseconds, for the process that watches path.
func (p Plan) Save(path string) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
