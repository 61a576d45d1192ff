package output

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

const (
	redraw = 200 * time.Millisecond
	// logPeriod is how often a log hears of a wait, if there is news. A shorter wait is not worth a line.
	logPeriod = 2 * time.Second
	clearLine = "\r\x1b[K"
)

// Progress says what a command is waiting for: in one changing line on a terminal, and else in a line for each change.
type Progress struct {
	text atomic.Value
	// Stop clears the line. It can be repeated.
	Stop func()
}

// StartProgress shows text until Stop.
func StartProgress(w io.Writer, text string) *Progress {
	var drawing sync.WaitGroup
	p, stopped := &Progress{}, make(chan struct{})
	p.Set(text)
	p.Stop = sync.OnceFunc(func() {
		close(stopped)
		drawing.Wait()
	})
	drawing.Go(func() {
		if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			p.draw(file, stopped)
		} else {
			p.log(w, stopped)
		}
	})
	return p
}

// Set changes the text.
func (p *Progress) Set(text string) { p.text.Store(Line(text)) }

func (p *Progress) draw(terminal *os.File, stopped <-chan struct{}) {
	for began := time.Now(); pause(redraw, stopped); {
		width, _, err := term.GetSize(int(terminal.Fd()))
		if err != nil || width == 0 {
			width = 80
		}
		// A line that wraps could not be cleared.
		fmt.Fprintf(terminal, "%s%.*s", clearLine, width-1,
			fmt.Sprintf("%3.0fs %s", time.Since(began).Seconds(), p.text.Load()))
	}
	fmt.Fprint(terminal, clearLine)
}

func (p *Progress) log(w io.Writer, stopped <-chan struct{}) {
	for last := any(nil); pause(logPeriod, stopped); {
		if text := p.text.Load(); text != last {
			fmt.Fprintln(w, text)
			last = text
		}
	}
}

func pause(period time.Duration, stopped <-chan struct{}) bool {
	select {
	case <-stopped:
		return false
	case <-time.After(period):
		return true
	}
}
