package e2b

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

const octetStream = "application/octet-stream"

// filesystem calls a method with JSON as the SDK sends it. In the answer, "~" stands for the user's home.
func (b *testSandbox) filesystem(t *testing.T, method, message string) string {
	t.Helper()
	_, answer := b.request(t, http.MethodPost, filesystemService+method, strings.NewReader(message),
		"Content-Type", "application/json")
	return strings.NewReplacer(b.Service.UserHome, "~", b.Service.Workspace, "~").Replace(answer)
}

func (b *testSandbox) uploadText(t *testing.T, name, text string) {
	t.Helper()
	response, answer := b.request(t, http.MethodPost, "/files?path="+name, strings.NewReader(text),
		"Content-Type", octetStream)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("uploading %s: %s", name, answer)
	}
}

func (b *testSandbox) expectFile(t *testing.T, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(b.Service.Workspace, name)); err != nil || string(got) != want {
		t.Errorf("%s holds %.80q (%v), want %.80q", name, got, err, want)
	}
}

func expectFragments(t *testing.T, what, answer string, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(answer, fragment) {
			t.Errorf("%s: got %s, want %s in it", what, answer, fragment)
		}
	}
}

const formType = "multipart/form-data; boundary=BOUNDARY"

// uploadForm takes the field, the file's name and the content of each part in turn.
func uploadForm(parts ...string) string {
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	_ = w.SetBoundary("BOUNDARY")
	for i := 0; i < len(parts); i += 3 {
		part, _ := w.CreateFormFile(parts[i], parts[i+1])
		_, _ = io.WriteString(part, parts[i+2])
	}
	_ = w.Close()
	return body.String()
}

func gzipText(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func TestFilesystemMethodsAnswerAsTheSDKExpects(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	box.uploadText(t, "dir/file", "text")
	box.uploadText(t, "odd/a%FF", "")
	dir := box.Service.Workspace + "/dir/"
	for _, err := range []error{
		os.Chtimes(dir+"file", time.Time{}, time.Unix(1e9, 5e8)), os.Symlink("file", dir+"link"),
		os.Symlink("none", dir+"dangling"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, step := range []struct {
		method, message string
		changes         bool
		want            []string
	}{
		{"Stat", `{"path":"~/dir/file"}`, false, []string{
			`{"entry":{"name":"file","type":"FILE_TYPE_FILE","path":"~/dir/file","size":"4","mode":420,` +
				`"permissions":"-rw-r--r--","owner":"user","group":"user","modifiedTime":"2001-09-09T01:46:40.5Z"}}`,
		}},
		{"Stat", `{"path":"dir/link"}`, false, []string{
			`FILE_TYPE_FILE`, `"symlinkTarget":"~/dir/file","isSymlink":true`,
		}},
		{"Stat", `{"path":"dir/file/none"}`, false, []string{`"not_found"`}},
		{"ListDir", `{"path":"dir"}`, false, []string{`"name":"dangling","type":"FILE_TYPE_SYMLINK"`, `"~/dir/link"`}},
		{"ListDir", `{"depth":4294967295}`, false, []string{`"path":"~/odd/a\ufffd"`}},
		{"ListDir", `{"path":"dir/file"}`, false, []string{`"invalid_argument"`, `not a directory`}},
		{"MakeDir", `{"path":"a/b"}`, true, []string{`FILE_TYPE_DIRECTORY`, `"drwxr-xr-x"`}},
		{"MakeDir", `{"path":"a/b"}`, true, []string{`"already_exists"`}},
		{"Move", `{"source":"dir/file","destination":"~/c/moved"}`, true, []string{`"path":"~/c/moved"`}},
		{"Move", `{"source":"dir/file","destination":"c"}`, true, []string{`"not_found"`}},
		{"Remove", `{}`, true, []string{`"invalid_argument"`}},
		{"Remove", `{"path":"dir"}`, true, []string{`{}`}},
		{"Stat", `{"path":"dir"}`, false, []string{`"not_found"`}},
	} {
		before := box.Changes.Load()
		expectFragments(t, step.method+step.message, box.filesystem(t, step.method, step.message), step.want...)
		if changed := box.Changes.Load() > before; changed != step.changes {
			t.Errorf("%s%s: prompted a save: %v", step.method, step.message, changed)
		}
	}
	box.expectFile(t, "c/moved", "text")
}

func TestUploadsTakeEachFormOfTheSDK(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	form := uploadForm("file", "a/b/one", "1", "note", "", "no file", "file", box.Service.UserHome+"/two é", "")
	_, answer := box.request(t, http.MethodPost, "/files", strings.NewReader(form), "Content-Type", formType)
	home := box.Service.UserHome
	want := `[{"name":"one","path":"` + home + `/a/b/one","type":"file"},` +
		`{"name":"two é","path":"` + home + `/two é","type":"file"}]` + "\n"
	if answer != want || box.Changes.Load() != 2 {
		t.Errorf("got %s after %d changes, want %s", answer, box.Changes.Load(), want)
	}
	box.expectFile(t, "a/b/one", "1")
	box.expectFile(t, "two é", "")

	large := strings.Repeat("0123456789", 300_000)
	ofUnknownLength := io.MultiReader(strings.NewReader(gzipText(large)))
	box.request(t, http.MethodPost, "/files?path=large&username=user", ofUnknownLength,
		"Content-Type", octetStream, "Content-Encoding", "gzip")
	box.expectFile(t, "large", large)
	box.request(t, http.MethodPost, "/files?path=named", strings.NewReader(gzipText(uploadForm("file", "other", "3"))),
		"Content-Type", formType, "Content-Encoding", "gzip")
	box.expectFile(t, "named", "3")
}

func TestABadUploadLeavesTheFileAsItWas(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	box.uploadText(t, "file", "old")
	packed, form := gzipText("new"), uploadForm("file", "file", "new")
	for _, c := range []struct {
		query, body, want string
		header            []string
	}{
		{"path=file", packed[:len(packed)-1], "broke off", []string{"Content-Encoding", "gzip"}},
		{"path=file", "new", "malformed", []string{"Content-Encoding", "gzip"}},
		{"path=file", "new", "Content-Encoding:", []string{"Content-Encoding", "br"}},
		{"path=file", "new", "Content-Type:", []string{"Content-Type", "text/plain"}},
		{"path=file", "new", "X-Metadata-Key:", []string{"X-Metadata-Key", "value"}},
		{"path=file&username=root", "new", "user:", nil},
		{"path=file/below", "new", "not a directory", nil},
		{"", "new", "path:", nil},
		{"", form[:strings.Index(form, "new")+2], "broke off", []string{"Content-Type", formType}},
		{"", uploadForm("upload", "file", "new"), "must be named", []string{"Content-Type", formType}},
		{"", uploadForm("file", "", "new"), "no filename", []string{"Content-Type", formType}},
		{"", uploadForm(), "no part", []string{"Content-Type", formType}},
	} {
		header := append([]string{"Content-Type", octetStream}, c.header...)
		_, answer := box.request(t, http.MethodPost, "/files?"+c.query, strings.NewReader(c.body), header...)
		expectFragments(t, c.want, answer, `"code":400`, c.want)
		box.expectFile(t, "file", "old")
	}
}

func TestDownloadsHaveRangesAndGzipAndNeverRunAsPages(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	page := strings.Repeat("<p>0123456", 1000)
	box.uploadText(t, "dir/page.html", page)
	box.uploadText(t, "empty", "")
	const url = "/files?path=dir/page.html"

	response, body := box.request(t, http.MethodGet, url, nil, "Accept-Encoding", "identity")
	if body != page || response.ContentLength != int64(len(page)) {
		t.Errorf("got %d bytes, announced as %d", len(body), response.ContentLength)
	}
	for name, want := range map[string]string{
		"Content-Disposition": "attachment; filename=page.html", "Content-Security-Policy": "sandbox",
		"X-Content-Type-Options": "nosniff", "Content-Type": "text/html; charset=utf-8",
	} {
		expectFragments(t, name, response.Header.Get(name), want)
	}
	if response, body = box.request(t, http.MethodGet, url, nil); !response.Uncompressed || body != page {
		t.Errorf("got %d bytes; through gzip: %v", len(body), response.Uncompressed)
	}
	if response, _ = box.request(t, http.MethodGet, "/files?path=empty", nil); response.ContentLength != 0 {
		t.Errorf("the SDK knows an empty file by its Content-Length, which is %d", response.ContentLength)
	}
	for asked, want := range map[string]struct {
		status      int
		given, body string
	}{
		"bytes=3-5":        {206, "bytes 3-5/10000", "012"},
		"bytes=10-":        {206, "bytes 10-9999/10000", page[10:]},
		"bytes=-2":         {206, "bytes 9998-9999/10000", "56"},
		"bytes=9999-20000": {206, "bytes 9999-9999/10000", "6"},
		"bytes=10000-":     {416, "bytes */10000", `{"code":416,"message":"Range: the size is 10000 bytes"}` + "\n"},
		"bytes=0-1,5-6":    {200, "", page},
	} {
		response, body := box.request(t, http.MethodGet, url, nil, "Range", asked)
		if given := response.Header.Get("Content-Range"); response.StatusCode != want.status || given != want.given ||
			body != want.body {
			t.Errorf("%s: got %d, %q, %.80q", asked, response.StatusCode, given, body)
		}
	}
	for query, want := range map[string]string{"path=none": `"code":404`, "path=dir": `"code":400`, "": `"code":400`} {
		_, answer := box.request(t, http.MethodGet, "/files?"+query, nil)
		expectFragments(t, query, answer, want)
	}
}

func TestADownloadThatBreaksOffIsAnError(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	box.uploadText(t, "large", "")
	if err := os.Truncate(box.Service.Workspace+"/large", 1<<40); err != nil {
		t.Fatal(err)
	}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, box.Listener.URL+"/files?path=large", nil)
	response, err := box.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	box.Stop(live.ErrNotFound)
	if n, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Errorf("%d bytes passed for the whole file", n)
	}
}

func TestALargeListingWaitsForRoomAndGivesItBack(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	for i := range 300 {
		if err := os.Mkdir(fmt.Sprintf("%s/%0250d", box.Service.Workspace, i), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	budget := newAnswerBudget()
	list := func(path string, timeout time.Duration) (*listDirResponse, error) {
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), sandboxKey{}, box.Running), timeout)
		defer cancel()
		return budget.listDir(ctx, &listDirRequest{Path: path})
	}
	if listed, err := list("", time.Minute); err != nil || len(listed.Entries) != 300 {
		t.Fatalf("got %d entries (%v)", len(listed.Entries), err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := budget.bytes.Acquire(ctx, protocol.MaxHeadBytes); err != nil {
		t.Fatalf("the listing kept its room: %v", err)
	}
	if _, err := list("", 300*time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a large listing without room: %v", err)
	}
	if _, err := list(fmt.Sprintf("%0250d", 0), time.Minute); err != nil {
		t.Errorf("a small listing without room: %v", err)
	}
}

func FuzzParseRange(f *testing.F) {
	for _, seed := range []string{"bytes=0-0", "bytes=-1", "bytes=5-", "bytes=-0", "bytes=0-9223372036854775807"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		offset, length, ok := parseRange(header)
		if length < 0 || offset+length < offset || offset < 0 && length != 0 || !ok && (offset != 0 || length != 0) {
			t.Errorf("%q gave %d bytes at %d", header, length, offset)
		}
	})
}

func FuzzEachUploadedFile(f *testing.F) {
	f.Add(formType, "", uploadForm("file", "a", "1", "file", "b", "2"))
	f.Add(octetStream, "gzip", gzipText("text"))
	f.Fuzz(func(t *testing.T, contentType, encoding, body string) {
		r := httptest.NewRequest(http.MethodPost, "/files?path=signed", strings.NewReader(body))
		r.Header.Set("Content-Type", contentType)
		r.Header.Set("Content-Encoding", encoding)
		var names []string
		err := eachUploadedFile(r, func(name string, content io.Reader) error {
			names = append(names, name)
			_, err := io.Copy(io.Discard, uploadReader{content})
			return err
		})
		written, _ := json.Marshal(names)
		if string(written) != `["signed"]` && (err == nil || names != nil) {
			t.Errorf("wrote %s (%v)", written, err)
		}
		if err != nil && protocol.CodeOf(err) == "" {
			t.Errorf("the error %v has no code", err)
		}
	})
}
