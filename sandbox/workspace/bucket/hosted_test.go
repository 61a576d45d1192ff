package bucket

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/test/s3test"
)

func TestOnOtherBackends(t *testing.T) {
	s3test.OnOtherBackends(t,
		TestOneOfManyConcurrentSwapsWins,
		TestAnObjectIsPinnedByItsVersionWhereThereAreVersions,
		TestAMissingBucketIsNotAnEmptyWorkspace,
		TestErasingLeavesNoVersionAndTouchesNoNeighbour,
		TestAStreamIsSentAgainAfterEachTransientFailure,
	)
}

// proxied returns a folder whose conditions are proved, and the proxy before it.
func proxied(t *testing.T) (Folder, *s3test.Proxy) {
	settings := s3test.Settings(t)
	proxy := s3test.NewProxy(t, &settings)
	f := folder(t, settings)
	if err := f.bucket.Verify(t.Context()); err != nil {
		t.Fatal(err)
	}
	proxy.Calls()
	return f, proxy
}

// streamOf cannot seek, and gives again whenever it is reopened.
func streamOf(text, again string) Content {
	return Content{
		Body: io.MultiReader(strings.NewReader(text)), Size: int64(len(text)), SHA256: s3test.Digest(text),
		Reopen: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(again)), nil },
	}
}

func answer(status int, code string) s3test.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "<Error><Code>"+code+"</Code></Error>", status)
	}
}

// once lets fail handle the first call.
func once(fail s3test.Interceptor) s3test.Interceptor {
	var failed atomic.Bool
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if failed.Swap(true) {
			server.ServeHTTP(w, r)
		} else {
			fail(w, r, server)
		}
	}
}

// Amazon asks for 500, 503 and 409 to be repeated, and R2 for 429. minio-go would send this body once.
func TestAStreamIsSentAgainAfterEachTransientFailure(t *testing.T) {
	f, proxy := proxied(t)
	for name, fail := range map[string]s3test.Interceptor{
		"500": answer(http.StatusInternalServerError, "InternalError"),
		"503": answer(http.StatusServiceUnavailable, "SlowDown"),
		"429": answer(http.StatusTooManyRequests, "TooManyRequests"),
		"409": answer(http.StatusConflict, "ConditionalRequestConflict"),
		"cut": func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.CopyN(io.Discard, r.Body, 1000)
			panic(http.ErrAbortHandler)
		},
		"landed": func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			server.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusServiceUnavailable)
		},
	} {
		text := strings.Repeat(rand.Text(), 40_000)
		proxy.Intercept(once(fail))
		written, err := f.Stream(t.Context(), name, streamOf(text, text))
		stored, found, readErr := f.Read(t.Context(), name, int64(len(text)))
		if err := errors.Join(err, readErr); err != nil || string(stored) != text || written.ETag != found.ETag {
			t.Errorf("%s: stored %d bytes as %q, and told of %q: %v", name, len(stored), found.ETag, written.ETag, err)
		}
	}
}

func TestAStreamThatHasChangedWhenItIsSentAgainIsNotStored(t *testing.T) {
	f, proxy := proxied(t)
	proxy.Intercept(once(answer(http.StatusServiceUnavailable, "SlowDown")))
	_, err := f.Stream(t.Context(), "key", streamOf("right", "wrong"))
	if _, absent := f.Stat(t.Context(), "key"); !errors.Is(err, ErrMismatch) || !errors.Is(absent, ErrNotFound) {
		t.Errorf("got %v and %v", err, absent)
	}
}

func TestOnlyATransientFailureIsRepeatedAndNotForEver(t *testing.T) {
	t.Parallel()
	f, proxy := proxied(t)
	for status, want := range map[int]int{http.StatusForbidden: 1, http.StatusServiceUnavailable: attempts} {
		proxy.Intercept(answer(status, "Refused"))
		_, err := f.Add(t.Context(), "key", Bytes([]byte("content"), ""))
		// On the flaky backend, an attempt may not come as far as this proxy.
		if got := len(proxy.Calls()); err == nil || got > want || got < (want+1)/2 {
			t.Errorf("%d: %d calls gave %v", status, got, err)
		}
	}
}

func TestARepeatedSwapDoesNotUndoTheWriterThatFollowedItsFirstAttempt(t *testing.T) {
	f, proxy := proxied(t)
	first, err := f.Add(t.Context(), "key", Bytes([]byte("first"), ""))
	if err != nil {
		t.Fatal(err)
	}
	proxy.Intercept(once(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		landed := httptest.NewRecorder()
		server.ServeHTTP(landed, r)
		etag := strings.Trim(landed.Header().Get("ETag"), `"`)
		if _, err := f.Swap(t.Context(), "key", etag, Bytes([]byte("theirs"), "")); err != nil {
			t.Error(err)
		}
		w.WriteHeader(http.StatusInternalServerError)
	}))
	_, err = f.Swap(t.Context(), "key", first.ETag, Bytes([]byte("ours"), ""))
	if stored, _, _ := f.Read(t.Context(), "key", 10); !errors.Is(err, ErrChanged) || string(stored) != "theirs" {
		t.Errorf("got %v, and the key has %q", err, stored)
	}
}

func TestManyFirstWritesShareOneProofAtOneWriteASecond(t *testing.T) {
	t.Parallel()
	settings := s3test.Settings(t)
	s3test.NewProxy(t, &settings).Intercept(s3test.OneWriteASecond())
	f := folder(t, settings)
	var writes errgroup.Group
	for n := range 12 {
		writes.Go(func() error {
			_, err := f.Add(t.Context(), fmt.Sprint(n), Bytes([]byte("content"), ""))
			return err
		})
	}
	if err := writes.Wait(); err != nil {
		t.Error(err)
	}
}

// R2 has no ListObjectVersions: https://developers.cloudflare.com/r2/api/s3/api/
func TestAServerThatCannotListVersionsIsErasedByItsKeys(t *testing.T) {
	f, proxy := proxied(t)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Has("versions") {
			answer(http.StatusNotImplemented, "NotImplemented")(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	_, added := f.Add(t.Context(), "tasks/a/key", Bytes([]byte("content"), ""))
	folders, listed := f.Folders(t.Context(), "tasks/")
	err := errors.Join(added, listed, f.CheckErase(t.Context()), f.Erase(t.Context(), "tasks/"))
	_, absent := f.Stat(t.Context(), "tasks/a/key")
	if err != nil || fmt.Sprint(folders) != "[a]" || !errors.Is(absent, ErrNotFound) {
		t.Errorf("the folders were %v, and the key now gives %v: %v", folders, absent, err)
	}
}

func TestTheRegionIsFoundFromTheBucketUnlessItIsSet(t *testing.T) {
	// Amazon redirects instead, and names the region in the header that minio-go's api-error-response.go reads.
	asAmazon := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), "/"+s3test.MinIORegion+"/") {
			server.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Amz-Bucket-Region", s3test.MinIORegion)
		answer(http.StatusMovedPermanently, "PermanentRedirect")(w, r, server)
	}
	for name, server := range map[string]s3test.Interceptor{"MinIO": nil, "Amazon": asAmazon} {
		settings := s3test.SettingsOf(t, s3test.MinIO)
		proxy := s3test.NewProxy(t, &settings)
		proxy.Intercept(server)
		for _, likely := range []string{"", "ap-south-1", s3test.MinIORegion} {
			settings.Region, settings.LikelyRegion = "", likely
			proxy.Calls()
			f := folder(t, settings)
			_, err := f.Stream(t.Context(), "key"+likely, streamOf("content", "content"))
			if calls := fmt.Sprint(proxy.Calls()); err != nil || strings.Count(calls, "GET") != 1 {
				t.Errorf("%s with AWS_REGION=%s: %s gave %v", name, likely, calls, err)
			}
		}
		settings.Region = "us-east-1"
		err := folder(t, settings).bucket.Try(t.Context())
		if !errors.Is(err, ErrWrongRegion) || !strings.Contains(err.Error(), s3test.MinIORegion) {
			t.Errorf("%s with a wrong region set: got %v", name, err)
		}
	}
}

func TestTryingFindsAServerThatRefusesATrueCondition(t *testing.T) {
	f, proxy := proxied(t)
	if err := f.bucket.Try(t.Context()); err != nil {
		t.Fatal(err)
	}
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Header.Get("If-Match") != "" {
			answer(http.StatusPreconditionFailed, "PreconditionFailed")(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	if err := f.bucket.Try(t.Context()); !strings.Contains(fmt.Sprint(err), "refuses an If-Match that is true") {
		t.Errorf("got %v", err)
	}
}

// A process reads the system's roots once, so the test runs itself again as the client that trusts the CA.
func TestAPrivateCAIsTrustedThroughTheSystemRoots(t *testing.T) {
	try := func(endpoint, secret string) error {
		return folder(t, config.S3{
			Endpoint: endpoint, Bucket: "workspaces", Prefix: rand.Text(), Region: s3test.MinIORegion,
			PathStyle: true, AccessKeyID: "pilotlight", SecretAccessKey: secret,
		}).bucket.Try(t.Context())
	}
	if endpoint := os.Getenv("TLS_ENDPOINT"); endpoint != "" {
		if err := try(endpoint, os.Getenv("TLS_SECRET")); err != nil {
			t.Fatal(err)
		}
		return
	}
	settings := s3test.SettingsOf(t, s3test.MinIO)
	target, _ := url.Parse(settings.Endpoint)
	server := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(target))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	if err := try(server.URL, settings.SecretAccessKey); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Errorf("without the CA: got %v", err)
	}

	roots := t.TempDir()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(filepath.Join(roots, "ca.crt"), certificate, 0o600); err != nil {
		t.Fatal(err)
	}
	client := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	client.Env = []string{
		"SSL_CERT_DIR=" + roots, "TLS_ENDPOINT=" + server.URL, "TLS_SECRET=" + settings.SecretAccessKey,
	}
	if output, err := client.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Errorf("with the CA: %v: %s", err, output)
	}
}
