package cloudlogin

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/registrytest"
)

var must = ensure.NoError

// Every credential here has "secret" in it, so that a test can look for a leak.
const (
	podToken     = "secret-of-the-pod"
	sessionToken = "secret-of-the-session"
	password     = "secret-of-the-registry"

	googleHost = "europe-west1-docker.pkg.dev"
	azureHost  = "team.azurecr.io"
)

// usernames has a registry of each cloud, and the user that it expects with a token.
var usernames = map[string]string{
	registrytest.ECRHost: "AWS", googleHost: "_token", azureHost: "00000000-0000-0000-0000-000000000000",
}

// world is a pod that has an identity in each cloud, and those clouds' servers. All of them are local.
type world struct {
	*http.ServeMux
	keychain  *Keychain
	transport http.RoundTripper
	log       bytes.Buffer
	// requests counts those for a token. While refusing is set, each gets a refusal that repeats it.
	requests atomic.Int32
	refusing atomic.Bool
}

func newWorld(t *testing.T) *world {
	w := &world{ServeMux: http.NewServeMux()}
	w.transport = registrytest.Serve(t, w)
	w.keychain = New(slog.New(slog.NewTextHandler(&w.log, nil)), w.transport)
	w.keychain.timeout = time.Minute
	metadata := httptest.NewServer(w)
	t.Cleanup(metadata.Close)

	// A new home hides the user's own Google credentials. The registry's program stays in the user's cache.
	cache, err := os.UserCacheDir()
	must(t, err)
	t.Setenv("XDG_CACHE_HOME", cache)
	home := t.TempDir()
	tokenFile := filepath.Join(home, "token")
	must(t, os.WriteFile(tokenFile, []byte(podToken), 0o600))
	for name, value := range map[string]string{
		"AWS_WEB_IDENTITY_TOKEN_FILE": tokenFile, "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/manager",
		"AWS_REGION": "", "AWS_ACCESS_KEY_ID": "of-the-s3-store", "AWS_SECRET_ACCESS_KEY": "of-the-s3-store",

		"GCE_METADATA_HOST": metadata.Listener.Addr().String(), "GOOGLE_APPLICATION_CREDENTIALS": "", "HOME": home,

		"AZURE_AUTHORITY_HOST": "https://login.microsoftonline.com/", "AZURE_TENANT_ID": "tenant",
		"AZURE_CLIENT_ID": "client", "AZURE_FEDERATED_TOKEN_FILE": tokenFile,
	} {
		t.Setenv(name, value)
	}
	w.serveAmazon()
	w.serveGoogle()
	w.serveAzure()
	return w
}

// answer gives body to a request that is valid.
func (w *world) answer(pattern, body string, valid func(*http.Request) bool) {
	w.HandleFunc(pattern, func(out http.ResponseWriter, r *http.Request) {
		w.requests.Add(1)
		if !valid(r) || w.refusing.Load() {
			out.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(out, `{"__type": "AccessDeniedException", "message": %q}`, fmt.Sprint(r.Header, r.Form))
			return
		}
		out.Header().Set("Content-Type", "application/json")
		fmt.Fprint(out, body)
	})
}

// serveAmazon follows the API references of STS's AssumeRoleWithWebIdentity and of ECR's GetAuthorizationToken.
func (w *world) serveAmazon() {
	w.HandleFunc("POST sts.eu-west-1.amazonaws.com/", func(out http.ResponseWriter, r *http.Request) {
		if r.FormValue("WebIdentityToken") != podToken {
			out.WriteHeader(http.StatusForbidden)
			return
		}
		fmt.Fprint(out, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
			<AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>ROLE</AccessKeyId>
			<SecretAccessKey>secret-key</SecretAccessKey><SessionToken>`+sessionToken+`</SessionToken>
			</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
	})
	token := base64.StdEncoding.EncodeToString([]byte("AWS:" + password))
	w.answer("POST api.ecr.eu-west-1.amazonaws.com/", `{"authorizationData": [{"authorizationToken": "`+token+`"}]}`,
		func(r *http.Request) bool {
			body, _ := io.ReadAll(r.Body)
			date, _, _ := strings.Cut(r.Header.Get("X-Amz-Date"), "T")
			scope := "AWS4-HMAC-SHA256 Credential=ROLE/" + date + "/eu-west-1/ecr/aws4_request,"
			return strings.HasPrefix(r.Header.Get("Authorization"), scope) &&
				r.Header.Get("X-Amz-Security-Token") == sessionToken &&
				r.Header.Get("X-Amz-Content-Sha256") == fmt.Sprintf("%x", sha256.Sum256(body)) &&
				r.Header.Get("X-Amz-Target") == "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken"
		})
}

// serveGoogle is the metadata server as golang.org/x/oauth2/google asks it.
func (w *world) serveGoogle() {
	w.answer("GET /computeMetadata/v1/instance/service-accounts/default/token",
		`{"access_token": "`+password+`", "expires_in": 3600}`,
		func(r *http.Request) bool { return r.Header.Get("Metadata-Flavor") == "Google" })
}

// serveAzure follows RFC 7523 for Entra, and docs/AAD-OAuth.md in Azure/acr for the registry.
func (w *world) serveAzure() {
	w.answer("POST login.microsoftonline.com/tenant/oauth2/v2.0/token", `{"access_token": "`+sessionToken+`"}`,
		func(r *http.Request) bool {
			return r.FormValue("grant_type") == "client_credentials" && r.FormValue("client_id") == "client" &&
				r.FormValue("client_assertion_type") == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" &&
				r.FormValue("client_assertion") == podToken &&
				r.FormValue("scope") == "https://containerregistry.azure.net/.default"
		})
	w.answer("POST "+azureHost+"/oauth2/exchange", `{"refresh_token": "`+password+`"}`, func(r *http.Request) bool {
		return r.FormValue("grant_type") == "access_token" && r.FormValue("service") == azureHost &&
			r.FormValue("access_token") == sessionToken
	})
}
