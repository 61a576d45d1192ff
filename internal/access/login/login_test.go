package login

import (
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/oidctest"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

const (
	base        = "https://mcp.example"
	testTimeout = 2 * time.Minute
)

var forAll = oidctest.Claims{"aud": base}

func TestMain(m *testing.M) { pgtest.Main(m) }

func awaitEnd(t *testing.T, ctx context.Context, what string) {
	t.Helper()
	select {
	case <-ctx.Done():
	case <-time.After(testTimeout):
		t.Fatalf("waited %v for the end of %s", testTimeout, what)
	}
}

// deployment is a provider, and the database that replicas share.
type deployment struct {
	*oidctest.Provider
	t        *testing.T
	pool     *pgxpool.Pool
	settings Settings
	// refreshInterval is an hour unless a test is about it.
	refreshInterval time.Duration
}

const testMinRefreshInterval = 200 * time.Millisecond

func newDeployment(t *testing.T) *deployment {
	t.Parallel()
	pool, err := postgres.Connect(t.Context(), pgtest.New(t).URL)
	must(t, err)
	t.Cleanup(pool.Close)
	provider := oidctest.New(t)
	settings := Settings{Issuer: provider.Issuer, URL: base, Audiences: []string{"api://fixed"}}
	return &deployment{Provider: provider, t: t, pool: pool, settings: settings, refreshInterval: time.Hour}
}

func (d *deployment) replica() *Verifier {
	v, err := Open(d.t.Context(), slog.New(slog.DiscardHandler), d.pool, d.settings)
	must(d.t, err)
	v.keys.refreshInterval, v.keys.minRefreshInterval = d.refreshInterval, testMinRefreshInterval
	var running sync.WaitGroup
	running.Go(func() { v.Run(d.t.Context()) })
	d.t.Cleanup(running.Wait)
	return v
}

func (d *deployment) expect(v *Verifier, what, token string, want error) access.Caller {
	d.t.Helper()
	caller, err := v.Verify(d.t.Context(), token)
	if !errors.Is(err, want) {
		d.t.Errorf("%s: got %v, want %v", what, err, want)
	}
	return caller
}

func TestOnlyTheProvidersLiveAccessTokensPass(t *testing.T) {
	d := newDeployment(t)
	v := d.replica()
	with := func(name string, value any) oidctest.Claims { return oidctest.Claims{"aud": base, name: value} }
	impostor := oidctest.NewKey(t)
	impostor.KeyID = d.Key.KeyID
	symmetric := jose.JSONWebKey{Key: []byte(strings.Repeat("k", 32)), KeyID: d.Key.KeyID, Algorithm: "HS256"}
	parts := strings.Split(d.Token(forAll), ".")
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none","typ":"at+jwt"}`))
	otherPayload := strings.Split(d.Token(with("sub", "root")), ".")[1]

	for what, token := range map[string]string{
		"RFC 9068's":            d.Token(forAll),
		"one with a scope":      d.Sign(d.Key, "JWT", with("scope", "")),
		"one with scp":          d.Sign(d.Key, "JWT", with("scp", []string{"mcp"})),
		"another client's":      d.Sign(d.Key, "JWT", with("azp", "a-client")),
		"one of many audiences": d.Token(with("aud", []string{"https://other.example", "api://fixed"})),
	} {
		d.expect(v, what, token, nil)
	}
	for what, token := range map[string]string{
		"expired":               d.Token(with("exp", time.Now().Unix()-1)),
		"endless":               d.Token(with("exp", nil)),
		"early":                 d.Token(with("nbf", time.Now().Add(time.Hour).Unix())),
		"another issuer's":      d.Token(with("iss", d.Issuer+"/other")),
		"nobody's":              d.Token(with("sub", "")),
		"an unknown key's":      d.Sign(oidctest.NewKey(t), "at+jwt", forAll),
		"an impostor's":         d.Sign(impostor, "at+jwt", forAll),
		"symmetric":             d.Sign(symmetric, "at+jwt", forAll),
		"unsigned":              unsigned + "." + parts[1] + ".",
		"edited":                parts[0] + "." + otherPayload + "." + parts[2],
		"a bare ID token":       d.Sign(d.Key, "JWT", with("nonce", "n")),
		"an ID token with azp":  d.Sign(d.Key, "JWT", with("azp", base)),
		"an ID token and scope": d.Sign(d.Key, "JWT", oidctest.Claims{"aud": base, "scope": "openid", "at_hash": "h"}),
	} {
		d.expect(v, what, token, access.ErrInvalid)
	}
}

func TestATokenIsGoodOnlyAtItsAudience(t *testing.T) {
	d := newDeployment(t)
	v := d.replica()
	for _, c := range []struct {
		audience, path string
		owned, good    bool
	}{
		{base + "/mcp/a", "/mcp/a", true, true},
		{base + "/mcp/a/", "/mcp/a?x=1", true, true},
		{base + "/workspaces/a%20b/mcp?tools=search", "/workspaces/a%20b/mcp/", true, true},
		{base + "/", "/keys", true, true},
		{"api://fixed", "/mcp/a", true, true},
		{base + "/mcp/a", "/mcp/ab", true, false},
		{base + "/mcp/a", "/mcp/a/mcp", true, false},
		{base + "/workspaces/a/mcp", "/keys", true, false},
		{base + ".evil.example/mcp/a", "/mcp/a", false, false},
		{"/mcp/a", "/mcp/a", false, false},
		{"", "/mcp/a", false, false},
	} {
		token := d.Token(oidctest.Claims{"aud": c.audience})
		owned := v.Owns(token)
		_, err := v.Verify(ContextOf(httptest.NewRequest(http.MethodPost, c.path, nil)), token)
		if owned != c.owned || v.Owns(token) != c.owned || (err == nil) != c.good {
			t.Errorf("%+v: owned is %v, and the error %v", c, owned, err)
		}
	}
	if v.Owns(d.Token(oidctest.Claims{"aud": base, "iss": "https://other.example"})) {
		t.Error("it owns another issuer's token")
	}
}

func TestEachRequiredScopeIsNeeded(t *testing.T) {
	d := newDeployment(t)
	d.settings.RequiredScopes = []string{"a", "b"}
	v := d.replica()
	d.expect(v, "both", d.Token(oidctest.Claims{"aud": base, "scope": "b c a"}), nil)
	d.expect(v, "both in a list", d.Token(oidctest.Claims{"aud": base, "scp": []string{"a", "b"}}), nil)
	d.expect(v, "one", d.Token(oidctest.Claims{"aud": base, "scope": "a bb"}), access.ErrScope)
}

func TestAStreamEndsWithItsTokenAndACallGoesOn(t *testing.T) {
	d := newDeployment(t)
	v := d.replica()
	expiry := time.Now().Add(time.Hour).Truncate(time.Second)
	token := d.Token(oidctest.Claims{"aud": base, "exp": expiry.Unix()})
	for request, want := range map[string]time.Time{
		"GET ": expiry, "POST subscriptions/listen": expiry, "POST tools/call": expiry.Add(callGrace),
	} {
		method, mcpMethod, _ := strings.Cut(request, " ")
		r := httptest.NewRequest(method, "/mcp/a", nil)
		r.Header.Set("Mcp-Method", mcpMethod)
		caller, err := v.Verify(ContextOf(r), token)
		must(t, err)
		if end, _ := caller.Valid.Deadline(); !end.Equal(want) {
			t.Errorf("%s ends at %v, want %v", request, end, want)
		}
	}
	cached, err := v.remembered(t.Context(), token)
	must(t, err)
	cached.expiry = time.Now()
	d.expect(v, "a token that expired in the cache", token, errExpired)
}

func TestAnOutageLocksNobodyOutNotEvenOnANewReplica(t *testing.T) {
	d := newDeployment(t)
	first, second := d.replica(), d.replica()
	d.expect(first, "before", d.Token(forAll), nil)
	d.expect(second, "an unknown key", d.Sign(oidctest.NewKey(t), "at+jwt", forAll), access.ErrInvalid)
	next := oidctest.NewKey(t)
	d.Publish(d.Key, next)
	d.expect(first, "a new key", d.Sign(next, "at+jwt", forAll), nil)
	// It answers once a refresh has ended, and so has saved.
	d.expect(first, "an unknown key", d.Sign(oidctest.NewKey(t), "at+jwt", forAll), access.ErrInvalid)

	d.Down.Store(true)
	impostor := oidctest.NewKey(t)
	impostor.KeyID = d.Key.KeyID
	for name, v := range map[string]*Verifier{"first": first, "second": second, "new": d.replica()} {
		d.expect(v, name+": an unknown key", d.Sign(oidctest.NewKey(t), "at+jwt", forAll), ErrUnavailable)
		d.expect(v, name+": an impostor", d.Sign(impostor, "at+jwt", forAll), access.ErrInvalid)
		d.expect(v, name+": the old key", d.Token(forAll), nil)
		d.expect(v, name+": the new key", d.Sign(next, "at+jwt", forAll), nil)
	}
}

func TestAWithdrawnKeyEndsItsTokensAndTheirStreams(t *testing.T) {
	d := newDeployment(t)
	d.refreshInterval = 2 * testMinRefreshInterval
	kept := oidctest.NewKey(t)
	d.Publish(d.Key, kept)
	v, token := d.replica(), d.Token(forAll)
	ofKept := d.expect(v, "the kept key", d.Sign(kept, "at+jwt", forAll), nil)
	caller := d.expect(v, "before", token, nil)
	d.Publish(kept)
	awaitEnd(t, caller.Valid, "the token")
	d.expect(v, "after", token, access.ErrInvalid)
	must(t, ofKept.Valid.Err())
}

func TestForgedTokensCostTheProviderLittleAndLockNobodyOut(t *testing.T) {
	d := newDeployment(t)
	began := time.Now()
	v := d.replica()
	var flood sync.WaitGroup
	for range 300 {
		token := d.Sign(oidctest.NewKey(t), "at+jwt", forAll)
		flood.Go(func() { d.expect(v, "a forged token", token, access.ErrInvalid) })
	}
	next := oidctest.NewKey(t)
	d.Publish(next)
	d.expect(v, "a new key", d.Sign(next, "at+jwt", forAll), nil)
	flood.Wait()
	// Each refresh is two requests.
	if limit := 2 * (1 + int64(time.Since(began)/testMinRefreshInterval)); d.Requests.Load() > limit {
		t.Errorf("the provider got %d requests, want at most %d", d.Requests.Load(), limit)
	}
}

func TestAWarmTokenNeedsNoSignatureCheck(t *testing.T) {
	d := newDeployment(t)
	v, token := d.replica(), d.Token(forAll)
	d.expect(v, "cold", token, nil)
	d.Down.Store(true)
	v.keys.mu.Lock()
	v.keys.keys = nil
	v.keys.mu.Unlock()
	d.expect(v, "warm", token, nil)
	d.expect(v, "another", d.Token(forAll), ErrUnavailable)
}

func FuzzAnUnverifiedTokenIsReadSafely(f *testing.F) {
	f.Add(`{"iss":"i","aud":["https://mcp.example/mcp/%zz",1],"a":{"b":["c"]},"scope":"x"}`, "a.b")
	v := newVerifier(Settings{Issuer: "i", URL: base}, nil)
	f.Fuzz(func(t *testing.T, payload, claim string) {
		token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".s"
		decoded := decodePart(token, payloadPart)
		if v.Owns(token) && decoded["iss"] != "i" {
			t.Errorf("it owns %s", payload)
		}
		grant := Grant{WorkspaceClaim: claim}
		if grant.validate() != nil {
			return
		}
		granted, _ := grantsOf([]Grant{grant}, decoded)
		for _, g := range granted {
			if g.Workspace == "" {
				t.Errorf("%s is granted a workspace with no id", payload)
			}
		}
	})
}

func FuzzAKeySetHasOnlyPublicKeys(f *testing.F) {
	f.Add([]byte(`{"keys":[{"kty":"oct","k":"c2VjcmV0"},{"kty":"new"},` +
		`{"kty":"OKP","crv":"Ed25519","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}]}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		keys, _ := parseKeys(document)
		for _, key := range keys {
			if !key.public.IsPublic() {
				t.Errorf("it kept a %T", key.public.Key)
			}
		}
	})
}
