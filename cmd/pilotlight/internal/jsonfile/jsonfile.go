// Package jsonfile reads a JSON file as people and their editors save it, with comments and trailing commas.
// Its errors name a line and never quote a value, since any of them may be a secret. What the values
// mean is left to its callers.
package jsonfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/agentarea/pilotlight/internal/jsonbody"
)

// docs/reference/limits.md states both.
const (
	maxBytes = 8 << 20
	// maxBrackets bounds the depth, which the parser does not.
	maxBrackets = 50_000
)

const copyOut = "copy its servers to a file of their own"

// Read returns the object that a file holds. An error completes a sentence that starts with the file's name.
func Read(file io.Reader) (Node, error) {
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return Node{}, err
	}
	if len(content) > maxBytes {
		return Node{}, fmt.Errorf("is larger than %d MiB; %s", maxBytes>>20, copyOut)
	}
	text, err := jsonbody.ToUTF8(content)
	if err != nil {
		return Node{}, err
	}
	// The last line break ends a comment on the last line.
	lineEnds := strings.NewReplacer("\r\n", "\n", "\r", "\n")
	text = []byte(lineEnds.Replace(strings.TrimLeft(string(text), "\ufeff")) + "\n")
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return Node{}, errors.New("is empty; it should hold a JSON object")
	case bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) > maxBrackets:
		return Node{}, fmt.Errorf("has more than %d objects and lists; %s", maxBrackets, copyOut)
	}
	root, err := hujson.Parse(text)
	if err != nil {
		return Node{}, malformed(text, err)
	}
	// This keeps every offset. What is left to find is text that would be changed silently.
	root.Standardize()
	if _, err := jsonbody.Clean(root.Pack()); err != nil {
		return Node{}, err
	}
	return Node{text: text, value: root.Value}, nil
}

// malformed has its own words, since the parser's quote the input.
func malformed(text []byte, err error) error {
	var line, column int
	if _, err := fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column); err != nil {
		return errors.New("is not JSON")
	}
	lines := bytes.Split(text, []byte("\n"))
	before, rest := lines[line-1][:column-1], lines[line-1][column-1:]
	cause := "unexpected character; check the quotes, commas and brackets"
	switch message := errors.Unwrap(err).Error(); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		line = min(line, bytes.Count(bytes.TrimSpace(text), []byte("\n"))+1)
		return fmt.Errorf("line %d: the file ends too early; close every quote, comment and bracket", line)
	case strings.HasPrefix(message, `invalid literal: "`):
		cause = `the text has a line break or a lone backslash; close the quote, and write a backslash as \\`
	case strings.HasPrefix(message, "invalid literal"), bytes.IndexAny(rest, "'‘’“”") == 0:
		cause = `put text in straight double quotes ("), and write true, false and null in lower case`
	case strings.Contains(message, "expecting ','"):
		cause = "a comma or a closing bracket is missing before this"
	case strings.Contains(message, "after top-level value"):
		cause = "there is more after the first value; put everything in one pair of braces"
	case bytes.HasPrefix(rest, []byte("#")):
		cause = "start a comment with //"
	case bytes.HasPrefix(rest, []byte("`")):
		cause = "remove the Markdown backticks"
	}
	return fmt.Errorf("line %d, column %d: %s", line, len(bytes.Runes(before))+1, cause)
}
