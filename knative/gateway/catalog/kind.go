package catalog

import (
	"encoding/json"
	"net/url"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
)

// Kind groups the clients of a workspace's endpoint that tell a server the same in their handshake, and so can share
// a listing. A client's headers reach no server there, so its kind is the same for every instance.
type Kind struct {
	caller          Caller
	name, commonKey string
	// plain says that it tells a server no more than the recorder does.
	plain bool
}

// KindOf describes the client that sent initialize with these params. It reports false if they are malformed.
func KindOf(params json.RawMessage) (Kind, bool) {
	caller, ok := SessionCaller(&instance.Instance{}, upstream.Server{URL: &url.URL{}}, params)
	return Kind{
		caller: caller, commonKey: caller.commonKey(), plain: len(caller.capabilities) == 0 && !caller.Identified(),
		name: labels.Hash(32, string(encode([]any{caller.version, caller.capabilities, caller.identity}))),
	}, ok
}

// Caller returns what a server is told of the client.
func (k Kind) Caller() Caller { return k.caller }

// Name is equal for equal kinds.
func (k Kind) Name() string { return k.name }

// Narrowed returns a kind that shares a listing only with those that are narrowed by the same text.
func (k Kind) Narrowed(by string) Kind {
	return Kind{caller: k.caller, name: k.name + " " + by}
}

func (k Kind) key(i *instance.Instance) string { return i.Digest("listing", []byte(k.name)) }
