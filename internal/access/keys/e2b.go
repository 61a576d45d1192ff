package keys

import (
	"net/http"
	"strings"
)

const (
	// E2BPath begins the routes of E2B's control plane.
	E2BPath = "/e2b/"
	// e2bPrefix may stand for Prefix there, since some of E2B's SDKs refuse a key that begins otherwise.
	e2bPrefix = "e2b_"
)

// AdoptE2BHeader moves the key that E2B's SDK sends to the header Authorization, where every other route has it.
// It does nothing on any other path, where either may be the credential of somebody's server.
func AdoptE2BHeader(r *http.Request) {
	key := r.Header.Get("X-API-KEY")
	if key == "" || !strings.HasPrefix(r.URL.Path, E2BPath) {
		return
	}
	if digits, respelled := strings.CutPrefix(key, e2bPrefix); respelled {
		key = Prefix + digits
	}
	r.Header.Del("X-API-KEY")
	r.Header.Set("Authorization", "Bearer "+key)
}
