package e2b

import (
	"errors"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

const (
	idHeader   = "E2b-Sandbox-Id"
	portHeader = "E2b-Sandbox-Port"
	// envdPort is the port by which the SDK asks for processes and files. Nothing listens on it in the sandbox.
	envdPort = 49983
)

var sandboxIDPattern = regexp.MustCompile(`^[a-z0-9]{1,57}$`)

// target is where a request on the sandbox listener goes.
type target struct {
	id   string // empty if the request names none, as a signed URL does
	port int
	// ownHost says that the request came to PORT-ID.DOMAIN, which is an origin of that port alone.
	ownHost bool
}

// targetOf reads the host name, or else the SDK's headers. The host name comes first, so that no header can put one
// sandbox's page into another's origin.
func targetOf(r *http.Request, domain string) (target, error) {
	if to, ok := targetOfHost(r.Host, domain); ok {
		return to, nil
	}
	to := target{id: r.Header.Get(idHeader), port: envdPort}
	text := r.Header.Get(portHeader)
	if (to.id != "" || text != "") && !sandboxIDPattern.MatchString(to.id) {
		return target{}, errors.New(idHeader + ": must be a sandbox's id, in lower-case letters and digits")
	}
	if text == "" {
		return to, nil
	}
	port, ok := parsePort(text)
	if !ok {
		return target{}, errors.New(portHeader + ": must be a number from 1 to 65535")
	}
	to.port = port
	return to, nil
}

func targetOfHost(host, domain string) (target, bool) {
	label, parent, _ := strings.Cut(hostName(host), ".")
	text, id, _ := strings.Cut(label, "-")
	port, ok := parsePort(text)
	if !ok || domain == "" || parent != hostName(domain) || !sandboxIDPattern.MatchString(id) {
		return target{}, false
	}
	return target{id: id, port: port, ownHost: true}, true
}

// hostName drops the port, the last dot and the case.
func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

func parsePort(text string) (int, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return int(port), err == nil && text[0] != '0'
}
