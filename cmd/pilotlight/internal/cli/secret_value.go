package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/agentarea/pilotlight/internal/jsonbody"
)

// maxSecretFileBytes leaves room for the API's limit of 64 KiB in UTF-16.
const maxSecretFileBytes = 256 << 10

// readSecretValue reads a file, or else standard input, which a terminal does not echo.
// A read cannot be interrupted, so one may be left behind until the exit.
func (a *app) readSecretValue(ctx context.Context, name, file string) (string, error) {
	in := a.In
	if file != "" && file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return "", err
		}
		defer opened.Close()
		in = opened
	}
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(in, maxSecretFileBytes+1)) }
	if terminal := terminalOf(in); terminal != nil {
		fd := int(terminal.Fd())
		echoing, err := term.GetState(fd)
		if err != nil {
			return "", err
		}
		defer func() { _ = term.Restore(fd, echoing) }() // An interrupted read would leave the echo off.
		a.say("The value of %s, in one line (--from-file takes several):", name)
		read = func() ([]byte, error) { return term.ReadPassword(fd) }
	}

	var content []byte
	done := make(chan error, 1)
	go func() {
		var err error
		content, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if err != nil {
			return "", fmt.Errorf("read the value: %w", err)
		}
		return secretFromFile(content)
	}
}

// secretFromFile takes off what editors and echo add to a token. Text of several lines, such as a key, keeps its ends.
func secretFromFile(content []byte) (string, error) {
	if len(content) > maxSecretFileBytes {
		return "", errors.New("the value is over the limit of 64 KiB")
	}
	content, err := jsonbody.ToUTF8(content)
	if err != nil {
		return "", errors.New("the value is not text in UTF-8 or UTF-16; encode it, as with base64")
	}
	value := strings.TrimPrefix(string(content), "\ufeff")
	if line := strings.TrimRight(value, "\r\n"); !strings.Contains(line, "\n") {
		value = line
	}
	if value == "" {
		return "", errors.New("the value is empty; pipe one in, or give --from-file")
	}
	return value, nil
}
