package e2b

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

// signedURL is what a URL of /files claims. Its signature is a SHA-256 of PATH:OPERATION:USER:TOKEN[:EXPIRY].
type signedURL struct {
	digest []byte
	before hash.Cloner // the hash of what comes before the token, so that a long path is hashed only once
	after  string
}

var signedOperations = map[string]string{http.MethodGet: "read", http.MethodHead: "read", http.MethodPost: "write"}

// parseSignedURL refuses all that it can without a look at any sandbox.
func parseSignedURL(method string, query url.Values, now time.Time) (signedURL, error) {
	operation, ok := signedOperations[method]
	if !ok {
		return signedURL{}, errors.New("signature: it allows only GET, HEAD and POST")
	}
	// A user's name with a colon in it could pass for the end of another path.
	path, user := query.Get("path"), query.Get("username")
	if err := checkUser(user); err != nil {
		return signedURL{}, err
	}
	if len(path) > protocol.MaxPathBytes {
		return signedURL{}, fmt.Errorf("path: it is longer than %d bytes", protocol.MaxPathBytes)
	}
	// A plus that was not escaped arrives as a space.
	encoded, versioned := strings.CutPrefix(strings.ReplaceAll(query.Get("signature"), " ", "+"), "v1_")
	digest, err := base64.RawStdEncoding.DecodeString(encoded)
	if !versioned || err != nil || len(digest) != sha256.Size {
		return signedURL{}, errors.New("signature: it must be v1_ and 43 characters of base64")
	}
	signed := signedURL{digest: digest, before: sha256.New().(hash.Cloner)}
	_, _ = io.WriteString(signed.before, path+":"+operation+":"+user+":")
	if !query.Has("signature_expiration") {
		return signed, nil
	}
	expiry, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
	if err != nil {
		return signedURL{}, errors.New("signature_expiration: it must be a Unix time in seconds")
	}
	if expiry < now.Unix() {
		return signedURL{}, errors.New("signature is already expired") // E2B's words, which programs compare
	}
	signed.after = ":" + strconv.FormatInt(expiry, 10)
	return signed, nil
}

func (u signedURL) isSignedBy(token string) bool {
	whole, err := u.before.Clone()
	if err != nil {
		return false
	}
	_, _ = io.WriteString(whole, token+u.after)
	return subtle.ConstantTimeCompare(whole.Sum(nil), u.digest) == 1
}

// sandboxOfSignedURL returns the sandbox whose token signed the URL, or live.ErrNotFound.
func (s *Server) sandboxOfSignedURL(r *http.Request) (id string, err error) {
	signed, err := parseSignedURL(r.Method, r.URL.Query(), time.Now())
	if err != nil {
		return "", err
	}
	matches := func(id string) bool { return signed.isSignedBy(s.Sandboxes.AccessToken(id)) }
	id, known := s.signatures.owner(string(signed.digest))
	if named, err := targetOf(r, s.Settings.Live.Domain); err == nil && named.id != "" {
		id, known = named.id, true
	}
	if !known {
		return s.signatures.search(clientAddressOf(r), string(signed.digest), func() (string, error) {
			return s.Sandboxes.Select(r.Context(), matches)
		})
	}
	if !matches(id) {
		return "", live.ErrNotFound
	}
	return id, nil
}
