package migrate

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/mattn/go-isatty"
)

// A terminal's line is rewritten often, and a log gets a new one now and then.
const (
	terminalInterval = 200 * time.Millisecond
	logInterval      = 5 * time.Second
)

// Progress keeps a line about the work in hand up to date. It is safe for concurrent use.
type Progress struct {
	out      *os.File
	terminal bool
	stop     chan struct{}

	mu       sync.Mutex
	describe func() string
}

// NewProgress starts to report to out, until Close.
func NewProgress(out *os.File) *Progress {
	p := &Progress{out: out, terminal: isatty.IsTerminal(out.Fd()), stop: make(chan struct{})}
	interval := logInterval
	if p.terminal {
		interval = terminalInterval
	}
	go func() {
		for {
			select {
			case <-p.stop:
				return
			case <-time.After(interval):
				p.update()
			}
		}
	}()
	return p
}

// Close takes the line away.
func (p *Progress) Close() {
	p.show(nil)
	close(p.stop)
}

// show names what gives the line from now on.
func (p *Progress) show(describe func() string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.describe = describe
	p.erase()
}

// say writes a line that stays.
func (p *Progress) say(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintln(p.out, line)
}

func (p *Progress) update() {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.describe == nil:
	case p.terminal:
		p.erase()
		fmt.Fprint(p.out, p.describe())
	default:
		fmt.Fprintln(p.out, p.describe())
	}
}

func (p *Progress) erase() {
	if p.terminal {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
