package spec

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agentarea/pilotlight/internal/redact"
)

// ParseRollback reads the body of POST /instances/{id}/rollback, and returns the number of the
// version that it names, or zero. Its error is a Problems.
func ParseRollback(body []byte) (number int, err error) {
	top, err := decodeBody(body)
	if err != nil {
		return 0, err
	}
	if slices.ContainsFunc(top.keys(), func(key string) bool { return key != "version" }) {
		return 0, Problems{{"body", `may hold only a version, like {"version": 3}`}}
	}
	v, given := top.members["version"]
	if !given {
		return 0, nil
	}
	var r reader
	text, _ := r.word(v)
	if number, err = strconv.Atoi(strings.TrimSuffix(text, ".0")); err != nil || number < 1 {
		return 0, Problems{{v.field, "must be a version's number, from the instance's history"}}
	}
	return number, nil
}

// Restore returns the spec that a rollback from today to earlier runs. That is earlier, with today's volume,
// idle timeout, rules for tools and credentials, since an earlier key may be revoked.
// kept names the credentials that differ.
func Restore(earlier, today Spec) (restored Spec, kept []string) {
	s := earlier.WithToolRulesOf(today)
	var r reader
	b := r.newBindings(bindingRules{})
	switch {
	case s.Source() != FromRemote && today.Source() != FromRemote:
		s.IdleTimeout = today.IdleTimeout
		if today.HasVolume() {
			s.Volume.SizeBytes = today.Volume.SizeBytes // A claim cannot shrink.
		}
		if !s.HasVolume() {
			s.Volume = today.Volume
		}
		b.keep(s.Env, s.SecretEnv)
		kept = b.keepCredentials(today.Env, today.SecretEnv)
		s.Env, s.SecretEnv = b.plain, b.secret
	case s.Origin() == today.Origin(): // One server's credentials must not go to another.
		b.keep(s.Headers, s.SecretHeaders)
		kept = b.keepCredentials(today.Headers, today.SecretHeaders)
		s.Headers, s.SecretHeaders = b.plain, b.secret
	}
	return s.normalized(), kept
}

// keepCredentials overlays the secrets, and the plain values that look like credentials.
// It returns the names whose binding that changed.
func (b bindings) keepCredentials(plain, secret map[string]string) (changed []string) {
	plain = maps.Clone(plain)
	maps.DeleteFunc(plain, func(name, text string) bool { return !redact.IsCredential(name, text) })
	for name, text := range plain {
		if was, ok := b.plain[name]; !ok || was != text {
			changed = append(changed, name)
		}
	}
	for name, secretName := range secret {
		if b.secret[name] != secretName {
			changed = append(changed, name)
		}
	}
	b.overlay(plain, secret)
	slices.Sort(changed)
	return changed
}
