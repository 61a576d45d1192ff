package e2b

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

func parseCreate(body string) (live.Request, error) {
	var parsed newSandboxBody
	if err := decodeControlBody([]byte(body), &parsed); err != nil {
		return live.Request{}, err
	}
	return parsed.request(config.Live{MaxTimeout: time.Hour})
}

// refusedCreates has the start of each refusal.
var refusedCreates = map[string]string{
	`{"network": {"allowOut": ["example.test"], "denyOut": ["0.0.0.0/0"]}}`: "network.allowOut: is not offered",
	`{"network": {"denyOut": ["192.0.2.0/24"]}}`:                            "network.denyOut: is not offered",
	`{"network": {"rules": {"example.test": []}}}`:                          "network.rules: is not offered",
	`{"network": {"egressProxy": {"address": "proxy.test:1080"}}}`:          "network.egressProxy: is not offered",
	`{"network": {"dnsServers": []}}`:                                       "network.dnsServers: is not offered",
	`{"network": {"maskRequestHost": "localhost"}}`:                         "network.maskRequestHost: is not offered",
	`{"network": {"httpsPorts": [443]}}`:                                    "network.httpsPorts: is not offered",
	`{"network": {"allowPublicTraffic": true}}`:                             "network.allowPublicTraffic: is not",

	`{"network": {"denyIn": ["0.0.0.0/0"]}}`:          `body: unknown field "denyIn"`,
	`{"volumeMounts": [{"name": "a", "path": "/a"}]}`: "volumeMounts: is not offered",
	`{"mcp": {}}`:                        "mcp: is not offered",
	`{"iam": {"tokens": {"a": {}}}}`:     "iam: is not offered",
	`{"autoResume": {"enabled": true}}`:  "autoResume: needs autoPause",
	`{"timeout": 0}`:                     "timeout: must be from 1 to 3600",
	`{"timeout": 9223372036854775807}`:   "timeout: must be from 1 to 3600",
	`{"timeout": 1.5}`:                   "timeout: cannot take this number",
	`{"allow_internet_access": "false"}`: "allow_internet_access: cannot take this string",
	`{"envVars": {"A=B": "c"}}`:          "envVars: a name is empty or has an equals sign",
	`{"metadata": {"a": "\u0000"}}`:      "metadata: a name or a value has a NUL",
	`{} {"autoPause": true}`:             "body: must be one JSON object",
	`[]`:                                 "body: must be one JSON object",
}

func TestAnOptionOfACreateIsHonouredOrRefused(t *testing.T) {
	t.Parallel()
	for body, want := range refusedCreates {
		if _, err := parseCreate(body); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %s", body, err, want)
		}
	}
	large := `{"envVars": {"A": "` + strings.Repeat("x", maxEnvVarsBytes) + `"}}`
	if _, err := parseCreate(large); !strings.Contains(fmt.Sprint(err), "the limit is 65536") {
		t.Errorf("large variables give %v", err)
	}
	for body, noInternet := range map[string]bool{
		``: false,
		`{"allow_internet_access": true, "secure": true, "mcp": null}`:           false,
		`{"network": {"allowOut": [], "denyOut": []}}`:                           false,
		`{"allow_internet_access": false}`:                                       true,
		`{"allow_internet_access": true, "network": {"denyOut": ["0.0.0.0/0"]}}`: true,
	} {
		got, err := parseCreate(body)
		if err != nil || got.Choice.NoInternet != noInternet || got.Public || got.Timeout != 5*time.Minute {
			t.Errorf("%s gives %+v, %v", body, got, err)
		}
	}
}

func requireBadRequest(t *testing.T, err error) {
	t.Helper()
	if refusal, ok := errors.AsType[*rest.Error](err); !ok || refusal.Code != http.StatusBadRequest {
		t.Fatalf("the refusal is %#v", err)
	}
}

func FuzzCreateBody(f *testing.F) {
	f.Add(`{"timeout": 60, "metadata": {"a": "b"}, "envVars": {"A": "b"}, "autoPause": true}`)
	for body := range refusedCreates {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		got, err := parseCreate(body)
		if err != nil {
			requireBadRequest(t, err)
		} else if got.Timeout < time.Second || got.Timeout > time.Hour || got.Public {
			t.Fatalf("accepted %+v", got)
		}
	})
}

func FuzzSandboxFilter(f *testing.F) {
	f.Add("a=b%2520c", "running,paused", "1767225600000000-abc", "100")
	f.Add("a=%2500", "gone", "9999999999999999999-abc", "0")
	f.Fuzz(func(t *testing.T, metadata, state, token, limit string) {
		query := map[string]string{"metadata": metadata, "state": state, "nextToken": token, "limit": limit}
		got, err := parseSandboxFilter(query)
		if err != nil {
			requireBadRequest(t, err)
		} else if got.Limit < 1 || got.Limit > maxSandboxesPerPage ||
			strings.ContainsRune(fmt.Sprint(got.Metadata), 0) {
			t.Fatalf("accepted %+v", got)
		}
	})
}
