package login

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// signingKey is one of the provider's public keys.
type signingKey struct {
	public     jose.JSONWebKey
	thumbprint string
	// published ends when the provider withdraws the key.
	published context.Context
	withdraw  context.CancelFunc

	// mu guards deadlines, which has a context for each second at which one of the key's tokens ends.
	mu        sync.Mutex
	deadlines map[int64]context.Context
}

// parseKeys reads a JWK Set. It passes over the keys that it cannot use, as RFC 7517 asks.
func parseKeys(document []byte) ([]*signingKey, error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(document, &set) != nil || set.Keys == nil {
		return nil, errors.New("jwks_uri: the answer is not a JWK Set")
	}
	var keys []*signingKey
	for _, text := range set.Keys {
		key := &signingKey{deadlines: map[int64]context.Context{}}
		if json.Unmarshal(text, &key.public) != nil || !key.public.IsPublic() || key.public.Use == "enc" {
			continue
		}
		thumbprint, err := key.public.Thumbprint(crypto.SHA256)
		if err != nil {
			continue
		}
		key.thumbprint = string(thumbprint)
		key.published, key.withdraw = context.WithCancel(context.Background())
		keys = append(keys, key)
	}
	return keys, nil
}

func (k *signingKey) equals(other *signingKey) bool {
	return k.thumbprint == other.thumbprint && k.public.KeyID == other.public.KeyID
}

func (k *signingKey) isWithdrawn() bool { return k.published.Err() != nil }

// isNamedBy reports whether a signature's key id is this key's. A signature with no key id matches every key.
func (k *signingKey) isNamedBy(signed *jose.JSONWebSignature) bool {
	id := signed.Signatures[0].Header.KeyID
	return id == "" || id == k.public.KeyID
}

func (k *signingKey) made(signed *jose.JSONWebSignature) bool {
	if !k.isNamedBy(signed) {
		return false
	}
	_, err := signed.Verify(k.public)
	return err == nil
}

// validUntil returns a context that ends at the deadline, or when the key is withdrawn.
// Tokens that end in the same second share it, so that a flood of them makes few timers.
func (k *signingKey) validUntil(deadline time.Time) context.Context {
	second := deadline.Unix()
	k.mu.Lock()
	defer k.mu.Unlock()
	if valid, ok := k.deadlines[second]; ok {
		return valid
	}
	valid, release := context.WithDeadline(k.published, time.Unix(second, 0))
	k.deadlines[second] = valid
	context.AfterFunc(valid, func() {
		release()
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.deadlines, second)
	})
	return valid
}
