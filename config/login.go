package config

import (
	"errors"
	"net/url"
	"strings"

	"github.com/agentarea/pilotlight/internal/access/login"
)

func loginSettings(l *login.Settings) []setting {
	return []setting{
		{
			names: names("OIDC_ISSUER"), parse: into(&l.Issuer, issuer),
			doc: "The provider whose access tokens are accepted, exactly as in their `iss`.",
		},
		{
			names: names("OIDC_AUDIENCES"), parse: into(&l.Audiences, list(text)),
			doc: "Values of `aud` that stand for Pilotlight, for a provider that ignores a client's `resource`.",
		},
		{
			names: names("OIDC_REQUIRED_SCOPES"), parse: into(&l.RequiredScopes, list(scope)),
			doc: "The scopes that a token must have.",
		},
		{
			names: names("OIDC_SCOPES"), parse: into(&l.Scopes, list(scope)),
			doc: "The scopes that clients are told to ask for. Unset, they are the required ones.",
		},
		{
			names: names("OIDC_GRANTS"), parse: into(&l.Grants, login.ParseGrants),
			doc: "Which claims give which role in which workspace, as a list in JSON or YAML.",
		},
	}
}

func externalURLSetting(target *string) setting {
	return setting{
		names: names("GATEWAY_EXTERNAL_URL", "GATEWAY_PUBLIC_URL"), parse: into(target, httpURL),
		doc: "Where the holders of keys and tokens reach the gateway. " +
			"It is the base of the addresses that they are given, and of a token's audience.",
	}
}

// completeLogin gives the settings the gateway's address, and checks that they fit together.
func completeLogin(l *login.Settings, externalURL string) error {
	if l.Issuer == "" {
		if len(l.Audiences)+len(l.Scopes)+len(l.RequiredScopes)+len(l.Grants) > 0 {
			return errors.New("OIDC_ISSUER is not set, and the other OIDC_ settings need it")
		}
		return nil
	}
	if len(l.Grants) == 0 {
		return errors.New("OIDC_GRANTS is not set, so nobody who logs in could do anything")
	}
	address, err := url.Parse(externalURL)
	if err != nil || externalURL == "" || strings.ContainsAny(externalURL, "?#") {
		return errors.New("GATEWAY_EXTERNAL_URL: OIDC_ISSUER needs the address that clients use, with no query")
	}
	// Clients spell an address as browsers do, and compare it letter by letter.
	base, err := origin(address.Scheme + "://" + address.Host)
	if err != nil {
		return errors.New("GATEWAY_EXTERNAL_URL: the host cannot have a wildcard")
	}
	l.URL = base + address.EscapedPath()
	return nil
}

// issuer keeps a trailing slash, which is part of some providers' names.
func issuer(value string) (string, error) {
	if _, err := httpURL(value); err != nil {
		return "", err
	}
	if strings.ContainsAny(value, "?#") || strings.Contains(value, "/.well-known/") {
		return "", errors.New("must be the provider's issuer alone, with no query and no /.well-known/ path")
	}
	return value, nil
}

// scope takes the characters that RFC 6749 allows.
func scope(value string) (string, error) {
	if strings.ContainsFunc(value, func(c rune) bool { return c < '!' || c > '~' || c == '"' || c == '\\' }) {
		return "", errors.New("has a scope with a quote, a backslash or a character outside ASCII")
	}
	return value, nil
}
