package rules

import (
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
)

// maxNameBytes bounds a method's or a tool's name, which is matched against every pattern.
const maxNameBytes = 1024

// RefuseAmbiguous refuses a call in which a server could find other methods or tools than the gateway does.
func RefuseAmbiguous(c *call.Call) error {
	err := findAmbiguity(c)
	if err != nil {
		c.Reason = reasonAmbiguous
	}
	return err
}

func findAmbiguity(c *call.Call) error {
	switch {
	case c.Method != http.MethodPost && c.Method != http.MethodGet && c.Method != http.MethodDelete:
		return call.RefuseUnknownMethod()
	case c.Method != http.MethodPost && len(c.Body) > 0:
		return call.Refuse(http.StatusBadRequest, "body: only a POST may have one")
	case c.Method != http.MethodPost:
		return nil
	case c.Invalid != nil:
		return c.Invalid
	case !isPlainJSON(c.Header):
		const message = "Content-Type must be application/json in UTF-8, with no Content-Encoding"
		return call.Refuse(http.StatusUnsupportedMediaType, message)
	case !utf8.Valid(c.Body):
		return call.RefuseInRPC(http.StatusBadRequest, mcpwire.CodeParseError, "body: not valid UTF-8")
	}
	for _, m := range c.Messages {
		if err := checkMessage(m); err != nil {
			return call.RefuseInRPC(http.StatusBadRequest, mcpwire.CodeInvalidRequest, err.Error())
		}
		if err := checkHeaders(c.Header, m); err != nil {
			return call.RefuseInRPC(http.StatusBadRequest, mcpwire.CodeHeaderMismatch, err.Error())
		}
	}
	return nil
}

func isPlainJSON(header http.Header) bool {
	types := header.Values("Content-Type")
	_, parameters, err := mime.ParseMediaType(header.Get("Content-Type"))
	if strings.EqualFold(parameters["charset"], "utf-8") {
		delete(parameters, "charset")
	}
	return len(types) == 1 && err == nil && len(parameters) == 0 && !isEncoded(header)
}

func isEncoded(header http.Header) bool {
	encodes := func(coding string) bool { return coding != "" && !strings.EqualFold(coding, "identity") }
	return slices.ContainsFunc(header.Values("Content-Encoding"), encodes)
}

func checkMessage(m mcpwire.Message) error {
	if err := m.CheckSpelling("jsonrpc", "id", "method", "params", "result", "error"); err != nil {
		return fmt.Errorf("body: %w", err)
	}
	if m.Kind == mcpwire.Response {
		return nil
	}
	if err := checkName("method", m.Method); err != nil {
		return err
	}
	if m.Method != mcpwire.MethodCallTool && strings.EqualFold(m.Method, mcpwire.MethodCallTool) {
		return errors.New("method: write tools/call in lower case")
	}
	params := mcpwire.AsObject(m.Get("params"))
	switch {
	case m.Method == mcpwire.MethodListen:
		return inParams(params.CheckSpelling("notifications"))
	case m.Method != mcpwire.MethodCallTool:
		return nil
	case m.Kind != mcpwire.Request:
		return errors.New("id: tools/call needs one")
	}
	if err := params.CheckSpelling("name"); err != nil {
		return inParams(err)
	}
	return checkName("params.name", params.Text("name"))
}

func inParams(err error) error {
	if err != nil {
		return fmt.Errorf("params: %w", err)
	}
	return nil
}

// checkName refuses what a server might trim, cut off or repair into another name.
func checkName(field, name string) error {
	unclear := func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }
	fits := name != "" && len(name) <= maxNameBytes
	if !fits || strings.TrimSpace(name) != name || strings.ContainsFunc(name, unclear) {
		return fmt.Errorf("%s: must be printable text of 1 to %d bytes, with no space around it", field, maxNameBytes)
	}
	return nil
}

// checkHeaders compares the headers by which a server, or a router before it, may dispatch a message unread.
func checkHeaders(header http.Header, m mcpwire.Message) error {
	for _, method := range header.Values(mcpwire.MethodHeader) {
		if method != m.Method {
			return errors.New(mcpwire.MethodHeader + ": must be the body's method")
		}
	}
	for _, name := range header.Values(mcpwire.NameHeader) {
		if m.Method == mcpwire.MethodCallTool && mcpwire.HeaderText(name) != m.Text("params", "name") {
			return errors.New(mcpwire.NameHeader + ": must be the body's params.name")
		}
	}
	return nil
}

// DropLookalikes removes headers such as Mcp_Session_Id, which servers built on CGI take for those with dashes.
func DropLookalikes(header http.Header) {
	checked := []string{
		mcpwire.SessionHeader, mcpwire.MethodHeader, mcpwire.NameHeader,
		"Content-Type", "Content-Encoding", "Accept-Encoding",
	}
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		dashed := strings.ReplaceAll(name, "_", "-")
		return dashed != name && slices.Contains(checked, http.CanonicalHeaderKey(dashed))
	})
}
