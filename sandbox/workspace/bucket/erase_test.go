package bucket

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/s3test"
)

var must = ensure.NoError

// rewrite gives a key each content in turn.
func rewrite(t *testing.T, f Folder, key string, contents ...string) {
	t.Helper()
	var etag string
	for _, content := range contents {
		written, err := f.Swap(t.Context(), key, etag, Bytes([]byte(content), ""))
		must(t, err)
		etag = written.ETag
	}
}

func TestErasingLeavesNoVersionAndTouchesNoNeighbour(t *testing.T) {
	for name, settings := range map[string]config.S3{
		"plain": s3test.Settings(t), "versioned": s3test.VersionedSettings(t),
	} {
		t.Run(name, func(t *testing.T) {
			f := folder(t, settings)
			rewrite(t, f, "tasks/a/pointer", "1", "2", "3")
			rewrite(t, f, "tasks/a/deep/odd <&> é+%.txt", "1")
			rewrite(t, f, "tasks/a/hidden", "1")
			rewrite(t, f, "tasks/ab/kept", "1")
			must(t, f.bucket.server.first.RemoveObject(t.Context(), settings.Bucket,
				f.prefix+"tasks/a/hidden", minio.RemoveObjectOptions{}))
			if names, err := f.Folders(t.Context(), "tasks/"); err != nil || !slices.Equal(names, []string{"a", "ab"}) {
				t.Errorf("the folders are %q, %v", names, err)
			}

			must(t, f.Erase(t.Context(), "tasks/a/"))
			must(t, f.CheckErase(t.Context()))
			if left := s3test.Stored(t, settings, "tasks/"); !slices.Equal(left, []string{"ab/kept"}) {
				t.Errorf("left are %q", left)
			}
			if left := s3test.Stored(t, settings, "_"); len(left) > 0 {
				t.Errorf("the check left %q", left)
			}
			rewrite(t, f, "tasks/a/pointer", "a new start")
		})
	}
}

func TestAFolderWithOnlyOldVersionsIsNamed(t *testing.T) {
	settings := s3test.VersionedSettings(t)
	f := folder(t, settings)
	rewrite(t, f, "tasks/a/hidden", "1")
	must(t, f.bucket.server.first.RemoveObject(t.Context(), settings.Bucket,
		f.prefix+"tasks/a/hidden", minio.RemoveObjectOptions{}))
	if names, err := f.Folders(t.Context(), "tasks/"); err != nil || !slices.Equal(names, []string{"a"}) {
		t.Errorf("the folders are %q, %v", names, err)
	}
}

func TestListingAndErasingGoPastOnePage(t *testing.T) {
	settings := s3test.Settings(t)
	f := folder(t, settings)
	const count = pageSize + 5
	var writers errgroup.Group
	writers.SetLimit(8)
	for n := range count {
		writers.Go(func() error {
			_, err := f.Add(t.Context(), fmt.Sprintf("tasks/%d/key", n), Bytes(nil, ""))
			return err
		})
	}
	must(t, writers.Wait())
	if names, err := f.Folders(t.Context(), "tasks/"); err != nil || len(names) != count {
		t.Errorf("there are %d folders, %v", len(names), err)
	}
	if keys := s3test.Stored(t, settings, "tasks/"); len(keys) != count {
		t.Errorf("there are %d keys", len(keys))
	}
	must(t, f.Erase(t.Context(), "tasks/"))
	if left := s3test.Stored(t, settings, "tasks/"); len(left) > 0 {
		t.Errorf("%d keys are left", len(left))
	}
}

func TestAnInterruptedErasureBringsNoOldVersionBack(t *testing.T) {
	settings := s3test.VersionedSettings(t)
	proxy := s3test.NewProxy(t, &settings)
	f := folder(t, settings)
	rewrite(t, f, "pointer", "old", "older", "latest")
	ctx, interrupt := context.WithCancel(t.Context())
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(w, r)
		if s3test.IsDelete(r) {
			interrupt()
		}
	})
	if err := f.Erase(ctx, "pointer"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if content, _, err := f.Read(t.Context(), "pointer", 10); err != nil || string(content) != "latest" {
		t.Errorf("got %q, %v", content, err)
	}
}

func TestAnErasureThatDoesNotHappenIsAnError(t *testing.T) {
	settings := s3test.Settings(t)
	proxy := s3test.NewProxy(t, &settings)
	f := folder(t, settings)
	rewrite(t, f, "key", "1")
	answerDeletes := func(body string) s3test.Interceptor {
		return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if s3test.IsDelete(r) {
				fmt.Fprintf(w, "<DeleteResult>%s</DeleteResult>", body)
			} else {
				server.ServeHTTP(w, r)
			}
		}
	}
	// Amazon refuses each key in an answer of 200, and other servers refuse the call.
	eachKey := answerDeletes("<Error><Key>key</Key><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
	for _, deny := range []s3test.Interceptor{s3test.DenyDeletes, eachKey} {
		proxy.Intercept(deny)
		for _, err := range []error{f.CheckErase(t.Context()), f.Erase(t.Context(), "key")} {
			if !errors.Is(err, ErrDenied) {
				t.Errorf("without the right: %v", err)
			}
		}
	}
	proxy.Intercept(answerDeletes(""))
	if err := f.Erase(t.Context(), "key"); err == nil || !strings.Contains(err.Error(), "still there") {
		t.Errorf("with a server that deletes nothing: %v", err)
	}
}
