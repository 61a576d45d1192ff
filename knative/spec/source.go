package spec

import "net/url"

// Source says where an instance's server comes from.
type Source int

// The sources of a server.
const (
	FromImage   Source = iota + 1 // a container image
	FromPackage                   // a program in the bridge's image, or a package that it installs
	FromRemote                    // a URL, with no workload
)

// Transport says how a server speaks MCP.
type Transport int

// The transports of a server.
const (
	OverHTTP  Transport = iota + 1
	OverStdio           // behind the bridge, which serves it over HTTP
)

// Source reports where the server comes from. The API's Type says both that and the Transport.
func (s Spec) Source() Source {
	switch s.Type {
	case Command:
		return FromPackage
	case URL:
		return FromRemote
	default:
		return FromImage
	}
}

// Transport reports how the server itself speaks, whatever stands before it.
func (s Spec) Transport() Transport {
	if s.Type == Command || s.Stdio {
		return OverStdio
	}
	return OverHTTP
}

// Origin returns a remote server's scheme and host. The rest of its URL may hold a credential.
func (s Spec) Origin() string {
	u, err := url.Parse(s.URL)
	if err != nil || u.Host == "" {
		return ""
	}
	return u.Scheme + "://" + u.Host
}
