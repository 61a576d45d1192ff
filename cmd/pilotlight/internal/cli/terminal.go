package cli

import (
	"os"

	"golang.org/x/term"
)

// terminalOf returns nil unless the stream is a terminal.
func terminalOf(stream any) *os.File {
	if file, ok := stream.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

// terminal returns standard input, if a person types there and can see the questions.
func (a *app) terminal() (*os.File, bool) {
	keyboard := terminalOf(a.In)
	return keyboard, keyboard != nil && terminalOf(a.Err) != nil
}
