package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/netguard"
	"github.com/agentarea/pilotlight/test/ensure"
)

var must = ensure.NoError

// gate stands in front of a registry, and returns true if it answered itself.
type gate func(http.ResponseWriter, *http.Request) bool

type fixture struct {
	resolver     *Resolver
	host, digest string
}

// serve starts a registry whose team/app has the tags v1 and latest, for a
// multi-platform image. Its resolver can reach nothing else.
func serve(t *testing.T, g gate) fixture {
	t.Helper()
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	open := httptest.NewServer(handler)
	defer open.Close()
	index, err := random.Index(16, 1, 2)
	must(t, err)
	for _, tag := range []string{"v1", "latest"} {
		ref, err := name.NewTag(open.Listener.Addr().String() + "/team/app:" + tag)
		must(t, err)
		must(t, remote.WriteIndex(ref, index))
	}
	digest, err := index.Digest()
	must(t, err)

	gated := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g == nil || !g(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(gated.Close)
	host := gated.Listener.Addr().String()
	rule, err := netguard.ParseRule(host)
	must(t, err)
	return fixture{NewResolver(netguard.New([]netguard.Rule{rule}).Transport()), host, digest.String()}
}

func (f fixture) wantPinned(t *testing.T, tag string, secrets ...*corev1.Secret) {
	t.Helper()
	got, err := f.resolver.Pin(t.Context(), f.host+"/team/app"+tag, secrets)
	if want := (Pinned{Reference: f.host + "/team/app@" + f.digest}); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func (f fixture) wantWarning(t *testing.T, cause string, secrets ...*corev1.Secret) {
	t.Helper()
	image := f.host + "/team/app:v1"
	got, err := f.resolver.Pin(t.Context(), image, secrets)
	if err != nil || got.Reference != image || strings.Contains(got.Warning, "\n") || strings.Contains(got.Warning, "hunter2") ||
		!strings.Contains(got.Warning, cause) || !strings.Contains(got.Warning, "registries-skipping-tag-resolving") {
		t.Errorf("got %+v, %v; want the tag and one line with %q", got, err, cause)
	}
}

func basicAuth(w http.ResponseWriter, r *http.Request) bool {
	if _, password, _ := r.BasicAuth(); password == "right" {
		return false
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
	w.WriteHeader(http.StatusUnauthorized)
	return true
}

func failing(pathPart string, status int) gate {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, pathPart) {
			return false
		}
		http.Error(w, "two\nlines with hunter2", status)
		return true
	}
}

func TestATagIsPinnedToTheDigestOfItsIndex(t *testing.T) {
	f := serve(t, nil)
	f.wantPinned(t, ":v1")
	f.wantPinned(t, "")
}

func TestARegistryWithoutHEADStillPins(t *testing.T) {
	serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodHead && failing("/", http.StatusMethodNotAllowed)(w, r)
	}).wantPinned(t, ":v1")
}

func TestADigestNeedsNoLookUp(t *testing.T) {
	f := serve(t, func(http.ResponseWriter, *http.Request) bool {
		t.Error("the registry was asked")
		return false
	})
	for _, image := range []string{f.host + "/team/app@" + f.digest, f.host + "/team/app:v1@" + f.digest} {
		if got, err := f.resolver.Pin(t.Context(), image, nil); got != (Pinned{Reference: image}) || err != nil {
			t.Errorf("Pin(%s) = %+v, %v", image, got, err)
		}
	}
}

func TestAMissingImageIsAnError(t *testing.T) {
	f := serve(t, nil)
	for _, image := range []string{f.host + "/team/app:v2", f.host + "/team/other:v1"} {
		_, err := f.resolver.Pin(t.Context(), image, nil)
		want := `image "` + image + `" not found in its registry; check the tag or add a pull secret`
		if !errors.Is(err, ErrNotFound) || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAMalformedReferenceIsAnError(t *testing.T) {
	if got, err := serve(t, nil).resolver.Pin(t.Context(), "Not An Image", nil); err == nil {
		t.Errorf("got %+v, want an error", got)
	}
}

func TestEveryMatchingPullSecretIsTried(t *testing.T) {
	f := serve(t, basicAuth)
	f.wantPinned(t, ":v1", pullSecret(f.host, "right"))
	f.wantPinned(t, ":v1", pullSecret(f.host, "expired"), pullSecret(f.host, "right"))
}

func TestAnImageHiddenFromOneLoginIsFoundWithTheNext(t *testing.T) {
	f := serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		if _, password, _ := r.BasicAuth(); password == "outsider" {
			return failing("/manifests/", http.StatusNotFound)(w, r)
		}
		return basicAuth(w, r)
	})
	f.wantPinned(t, ":v1", pullSecret(f.host, "outsider"), pullSecret(f.host, "right"))
	f.wantWarning(t, "refused access", pullSecret(f.host, "outsider"), pullSecret(f.host, "expired"))
}

func TestARegistryThatCannotBeAskedGivesTheTagAndAWarning(t *testing.T) {
	t.Run("unauthorized", func(t *testing.T) {
		f := serve(t, basicAuth)
		f.wantWarning(t, "add a pull secret")
		f.wantWarning(t, "add a pull secret", pullSecret(f.host, "hunter2"))
		f.wantWarning(t, "add a pull secret", pullSecret("other.test", "right"))
		broken := pullSecret(f.host, "right")
		broken.Data[corev1.DockerConfigJsonKey] = []byte("{hunter2")
		f.wantWarning(t, "unreadable pull secret pull", broken)
	})
	t.Run("rate-limited", func(t *testing.T) {
		serve(t, failing("/manifests/", http.StatusTooManyRequests)).wantWarning(t, "rate-limiting")
	})
	t.Run("broken", func(t *testing.T) {
		serve(t, failing("/manifests/", http.StatusNotImplemented)).wantWarning(t, "HTTP 501")
	})
	t.Run("no registry there", func(t *testing.T) {
		serve(t, failing("/", http.StatusNotFound)).wantWarning(t, "HTTP 404")
	})
	t.Run("private", func(t *testing.T) {
		f := serve(t, nil)
		f.resolver = NewResolver(netguard.New(nil).Transport())
		f.wantWarning(t, "private address")
	})
	t.Run("hangs up", func(t *testing.T) {
		serve(t, func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }).wantWarning(t, "unreachable")
	})
	t.Run("slow", func(t *testing.T) {
		f := serve(t, func(_ http.ResponseWriter, r *http.Request) bool {
			<-r.Context().Done()
			return true
		})
		f.resolver.timeout = 50 * time.Millisecond
		f.wantWarning(t, "did not answer within 50ms")
	})
}

func TestACallerThatGivesUpGetsAnErrorAndNotAnUnpinnedTag(t *testing.T) {
	f := serve(t, nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got, err := f.resolver.Pin(ctx, f.host+"/team/app:v1", nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %+v, %v; want context.Canceled", got, err)
	}
}

func pullSecret(key, password string) *corev1.Secret {
	config := fmt.Appendf(nil, `{"auths": {%q: {"username": "user", "password": %q}}}`, key, password)
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "pull"},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: config},
	}
}
