package harness

import (
	"flag"
	"fmt"
	"os"
	"runtime"
)

// testsPerCore is high because a test of real processes mostly waits for them.
const testsPerCore = 3

// Main is a TestMain that runs more tests at once than Go would, unless -parallel is given.
func Main(m interface{ Run() int }) {
	if err := flag.Set("test.parallel", fmt.Sprint(testsPerCore*runtime.GOMAXPROCS(0))); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
