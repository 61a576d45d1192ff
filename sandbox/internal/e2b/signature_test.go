package e2b

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

// signedQuery signs as the SDK does. An expiry of 0 is none.
func signedQuery(token, path, operation string, expiry int64) url.Values {
	query, text := url.Values{"path": {path}}, path+":"+operation+"::"+token
	if expiry != 0 {
		query.Set("signature_expiration", strconv.FormatInt(expiry, 10))
		text += fmt.Sprint(":", expiry)
	}
	digest := sha256.Sum256([]byte(text))
	query.Set("signature", "v1_"+base64.RawStdEncoding.EncodeToString(digest[:]))
	return query
}

// signedRequest has no header of the SDK's.
func (l *testListener) signedRequest(
	t *testing.T, method string, query url.Values, body string, header ...string,
) string {
	t.Helper()
	_, answer := exchange(t, http.DefaultTransport.RoundTrip, method, l.URL+"/files?"+query.Encode(),
		strings.NewReader(body), append(header, "Content-Type", formType)...)
	return answer
}

func TestASignedURLOpensOnePathOfOneSandbox(t *testing.T) {
	t.Parallel()
	l := startListener(t)
	mine, other := l.add(t), l.add(t)
	mine.uploadText(t, "file", "mine")
	other.uploadText(t, "file", "the other's")
	token, later := l.AccessToken(mine.ID), time.Now().Add(time.Hour).Unix()
	get := func(query url.Values, header ...string) string {
		return l.signedRequest(t, http.MethodGet, query, "", header...)
	}
	changed := func(name, value string) url.Values {
		query := signedQuery(token, "file", "read", later)
		query.Set(name, value)
		return query
	}
	read, write := signedQuery(token, "file", "read", later), signedQuery(token, "file", "write", 0)

	expectFragments(t, "with an expiry", get(read), "mine")
	expectFragments(t, "with its sandbox named", get(read, idHeader, mine.ID, portHeader, "49983"), "mine")
	expectFragments(t, "the other's", get(signedQuery(l.AccessToken(other.ID), "file", "read", 0)), "the other's")
	expectFragments(t, "expired", get(signedQuery(token, "file", "read", 1)),
		`{"code":401,"message":"signature is already expired"}`)
	for what, answer := range map[string]string{
		"another sandbox":   get(read, idHeader, other.ID, portHeader, "49983"),
		"another path":      get(changed("path", "other")),
		"another expiry":    get(changed("signature_expiration", fmt.Sprint(later+1))),
		"another user":      get(changed("username", "user")),
		"a bad signature":   get(changed("signature", "v1_short")),
		"a read for writes": get(write),
		"a write for reads": l.signedRequest(t, http.MethodPost, read, uploadForm("file", "", "new")),
	} {
		expectFragments(t, what, answer, `"code":401`)
	}

	answer := l.signedRequest(t, http.MethodPost, write, uploadForm("file", "stray", "new", "file", "stray", "more"))
	expectFragments(t, "two parts", answer, `"code":400`, "only the first")
	mine.expectFile(t, "file", "new")
	other.expectFile(t, "file", "the other's")
	if _, err := os.Stat(mine.Service.Workspace + "/stray"); err == nil {
		t.Error("a part's filename led away from the signed path")
	}

	// A flood of wrong signatures stops neither a URL that has worked, nor another client.
	deadline := time.Now().Add(time.Minute)
	for !strings.Contains(get(signedQuery("wrong", "file", "read", 0)), `"code":429`) {
		if time.Now().After(deadline) {
			t.Fatal("wrong signatures are not limited")
		}
	}
	expectFragments(t, "a known URL", get(read), "new")
	unused := signedQuery(token, "file", "read", 0)
	expectFragments(t, "another client", get(unused, "X-Forwarded-For", "192.0.2.1"), "new")
}

func TestForgedAddressesMeetTheLimitForAllClients(t *testing.T) {
	t.Parallel()
	guard := newSignatureGuard()
	searches := 0
	for client := range 100 * totalFailureBurst {
		_, err := guard.search(strconv.Itoa(client), "wrong", func() (string, error) {
			searches++
			return "", live.ErrNotFound
		})
		if errors.Is(err, errTooManySignatures) {
			if searches != client || searches < totalFailureBurst {
				t.Errorf("client %d was refused after %d searches", client, searches)
			}
			return
		}
	}
	t.Error("no search was refused")
}

func FuzzParseSignedURL(f *testing.F) {
	f.Add("a:write:b", int64(0), "username=b:read:&path=a")
	f.Add("file", int64(2000), "signature_expiration=3000")
	f.Add("", int64(999), "")
	f.Fuzz(func(t *testing.T, path string, expiry int64, changes string) {
		query := signedQuery("token", path, "read", expiry)
		changed, _ := url.ParseQuery(changes)
		for name, values := range changed {
			query[name] = values
		}
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			signed, err := parseSignedURL(method, query, time.Unix(1000, 0))
			valid := err == nil && signed.isSignedBy("token")
			allowed := method == http.MethodGet && query.Get("path") == path && (expiry == 0 || expiry >= 1000)
			if valid && !allowed || allowed && !valid && changes == "" && len(path) < 4096 {
				t.Errorf("%s %v: valid is %v (%v)", method, query, valid, err)
			}
		}
	})
}
