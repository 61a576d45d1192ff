package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
	"github.com/agentarea/pilotlight/sandbox/lease"
)

const (
	maxControlBodyBytes = 1 << 20
	// These count names and values.
	maxMetadataBytes, maxEnvVarsBytes = 16 << 10, 64 << 10

	defaultSandboxTimeout = 5 * time.Minute
)

func readControlBody(c *gin.Context, into any) error {
	body, err := rest.Body(c, maxControlBodyBytes)
	if err != nil {
		return err
	}
	return decodeControlBody(body, into)
}

// decodeControlBody refuses a field that it does not know, since a later SDK's may be meant to restrict the sandbox.
func decodeControlBody(body []byte, into any) error {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
		kind, _, _ := strings.Cut(mistyped.Value, " ") // The rest is the value, which may be a secret.
		return rest.Invalid(mistyped.Field, "cannot take this %s", kind)
	}
	switch {
	case err != nil && strings.HasPrefix(err.Error(), "json: unknown field"):
		return rest.Invalid("body", "%.100s; Pilotlight does not offer it", strings.TrimPrefix(err.Error(), "json: "))
	case err != nil || len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0:
		return rest.Invalid("body", "must be one JSON object")
	}
	return nil
}

func optionNotOffered(field, why string) error {
	return &rest.Error{Code: http.StatusBadRequest, Slug: "not_offered", Message: field + ": is not offered; " + why}
}

func sandboxTimeout(seconds *int64, least int64, settings config.Live) (time.Duration, error) {
	most := int64(settings.MaxTimeout / time.Second)
	switch {
	case seconds == nil:
		return min(defaultSandboxTimeout, settings.MaxTimeout), nil
	case *seconds < least || *seconds > most:
		return 0, rest.Invalid("timeout", "must be from %d to %d seconds (SANDBOX_MAX_TIMEOUT)", least, most)
	}
	return time.Duration(*seconds) * time.Second, nil
}

// newSandboxBody is the body of a create.
type newSandboxBody struct {
	TemplateID string            `json:"templateID"`
	Timeout    *int64            `json:"timeout"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	// Only false has an effect. Older SDKs send true by default, so true leaves the network to the template.
	AllowInternetAccess *bool       `json:"allow_internet_access"`
	Network             networkBody `json:"network"`
	AutoPause           bool        `json:"autoPause"`
	AutoResume          struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`

	// A sandbox always needs its token, and its memory is never kept.
	Secure          bool `json:"secure"`
	AutoPauseMemory bool `json:"autoPauseMemory"`

	VolumeMounts []any          `json:"volumeMounts"`
	MCP          map[string]any `json:"mcp"`
	IAM          map[string]any `json:"iam"`
}

type networkBody struct {
	AllowPublicTraffic bool     `json:"allowPublicTraffic"`
	DenyOut            []string `json:"denyOut"`

	AllowOut        []string       `json:"allowOut"`
	Rules           map[string]any `json:"rules"`
	EgressProxy     map[string]any `json:"egressProxy"`
	DNSServers      []string       `json:"dnsServers"`
	MaskRequestHost string         `json:"maskRequestHost"`
	HTTPSPorts      []int          `json:"httpsPorts"`
}

// allTraffic is how the SDK says "everything" in a list of addresses.
const allTraffic = "0.0.0.0/0"

// request checks the body. The caller adds who is asking.
func (b newSandboxBody) request(settings config.Live) (live.Request, error) {
	timeout, err := sandboxTimeout(b.Timeout, 1, settings)
	if err != nil {
		return live.Request{}, err
	}
	err = cmp.Or(
		b.checkOffered(settings),
		checkPairs("metadata", b.Metadata, maxMetadataBytes),
		checkPairs("envVars", b.EnvVars, maxEnvVarsBytes),
	)
	if err != nil {
		return live.Request{}, err
	}
	for name := range b.EnvVars {
		if name == "" || strings.Contains(name, "=") {
			return live.Request{}, rest.Invalid("envVars", "a name is empty or has an equals sign")
		}
	}
	if b.AutoResume.Enabled && !b.AutoPause {
		return live.Request{}, rest.Invalid("autoResume", "needs autoPause")
	}
	noInternet := b.AllowInternetAccess != nil && !*b.AllowInternetAccess || len(b.Network.DenyOut) > 0
	return live.Request{
		Choice: lease.Choice{Template: b.TemplateID, NoInternet: noInternet}, Metadata: b.Metadata, Env: b.EnvVars,
		Public: b.Network.AllowPublicTraffic, AutoPause: b.AutoPause, AutoResume: b.AutoResume.Enabled,
		Timeout: timeout,
	}, nil
}

func (b newSandboxBody) checkOffered(settings config.Live) error {
	const (
		onOrOff = "a sandbox has its template's network, or with allowInternetAccess: false none"
		asItIs  = "requests reach a port as plain HTTP, with the host name localhost:PORT"
	)
	n := b.Network
	for _, option := range []struct {
		asked      bool
		field, why string
	}{
		{len(b.VolumeMounts) > 0, "volumeMounts", "keep files in /home/user, which outlasts a pause"},
		{b.MCP != nil, "mcp", "run MCP servers as Pilotlight's instances"},
		{len(b.IAM) > 0, "iam", "pass credentials in envVars"},
		{len(n.AllowOut) > 0, "network.allowOut", onOrOff},
		{len(n.DenyOut) > 0 && !slices.Contains(n.DenyOut, allTraffic), "network.denyOut", onOrOff},
		{len(n.Rules) > 0, "network.rules", onOrOff},
		{n.EgressProxy != nil, "network.egressProxy", onOrOff},
		{n.DNSServers != nil, "network.dnsServers", onOrOff},
		{n.MaskRequestHost != "", "network.maskRequestHost", asItIs},
		{len(n.HTTPSPorts) > 0, "network.httpsPorts", asItIs},
		{
			n.AllowPublicTraffic && !settings.PublicPorts, "network.allowPublicTraffic",
			"this installation has no public ports (SANDBOX_PUBLIC_PORTS), so send the sandbox's trafficAccessToken",
		},
	} {
		if option.asked {
			return optionNotOffered(option.field, option.why)
		}
	}
	return nil
}

func checkPairs(field string, pairs map[string]string, maxBytes int) error {
	size := 0
	for name, value := range pairs {
		if strings.ContainsRune(name+value, 0) {
			return rest.Invalid(field, "a name or a value has a NUL character")
		}
		size += len(name) + len(value)
	}
	if size > maxBytes {
		return rest.Invalid(field, "has %d bytes, and the limit is %d", size, maxBytes)
	}
	return nil
}
