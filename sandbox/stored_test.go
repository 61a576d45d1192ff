package sandbox

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/sandbox/workspace"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
	"github.com/agentarea/pilotlight/test/s3test"
)

// stored calls a route below /sandbox/stored, given with its own part of the query.
func (m *manager) stored(method string, task workspace.Task, route string) string {
	return m.call(method, "/sandbox/stored/"+strings.Replace(route, "?", query(task)+"&", 1), nil, secret)
}

// upload sends an archive of names and contents, in turn.
func (m *manager) upload(task workspace.Task, namesAndContents ...string) string {
	var body bytes.Buffer
	archive := tar.NewWriter(&body)
	for i := 0; i < len(namesAndContents); i += 2 {
		name, content := namesAndContents[i], namesAndContents[i+1]
		must(m.t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o640, Size: int64(len(content)),
			ModTime: time.Unix(1e9, 0)}))
		_, err := io.WriteString(archive, content)
		must(m.t, err)
	}
	must(m.t, archive.Close())
	request, err := http.NewRequest(http.MethodPut, m.url+"/sandbox/stored/archive"+query(task), &body)
	must(m.t, err)
	request.Header.Set("Authorization", "Bearer "+secret)
	response, err := http.DefaultClient.Do(request)
	must(m.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(m.t, err)
	return fmt.Sprintf("%d %s", response.StatusCode, answer)
}

// upgraded returns a manager that knows that no older one is alive.
func (w *world) upgraded() *manager {
	m := w.start()
	eventually(w.t, "the manager to see the others", m.replica.Upgraded)
	return m
}

func TestStoredFilesAreUsedWithoutASandbox(t *testing.T) {
	w := newWorld(t, 1)
	m, task := w.upgraded(), taskOf("w", "t")
	expect(t, "a task that never was", m.stored("GET", task, "files?"), `200 {"items":[]}`)
	expect(t, "the upload", m.upload(task, "d/a", "one", "d/b\xff", "", "e", "three"),
		`200 {"files":3,"path":"","size":8}`)

	page := m.stored("GET", task, "files?path=/workspace/d/&limit=1")
	expect(t, "the first page", page,
		`[{"path":"d/a","kind":"file","mode":"640","size":3,"modified_at":"2001-09-09T01:46:40Z"}]`)
	cursor := regexp.MustCompile(`"next_cursor":"(.*)"`).FindStringSubmatch(page)[1]
	for route, want := range map[string]string{
		"files?path=d&cursor=" + cursor: `200 {"items":[{"path":"d/b\ufffd","path_base64":"ZC9i/w=="`,
		"files?path=absent":             `404 {"error":"not_found"`,
		"files?limit=10001":             "400",
		"files?cursor=!":                "cursor: must be",
		"files?recursive=perhaps":       "recursive: must be",
		"content?path=d/a":              "200 one",
		"content?path=d/b%FF":           "200 ",
		"content?path=d":                "is a folder",
		"content?path=../a":             "400",
		"archive?path=absent":           `404 {"error":"not_found"`,
		"archive?path=e":                "three",
	} {
		expect(t, route, m.stored("GET", task, route), want)
	}
	expect(t, "a call without the secret", m.call("GET", "/sandbox/stored/files"+query(task), nil), "401")
	expect(t, "too large an upload", m.upload(task, "e", "changed", "large", strings.Repeat("x", 1<<20+1)), "413")
	expect(t, "the file of the refused upload", m.stored("GET", task, "content?path=e"), "200 three")

	expect(t, "a deletion of no path", m.stored("DELETE", task, "files?recursive=true"), "400")
	expect(t, "a deletion of a full folder", m.stored("DELETE", task, "files?path=d"), "not empty")
	expect(t, "a deletion", m.stored("DELETE", task, "files?path=d&recursive=true&save=true"), "204")
	expect(t, "the same again", m.stored("DELETE", task, "files?path=d"), "404")
	if _, claims := w.snapshot(); len(claims) > 0 {
		t.Errorf("sandboxes were started for %v", claims)
	}
}

func TestALiveSandboxAndItsStoredFilesSeeEachOther(t *testing.T) {
	w := newWorld(t, 1)
	m, task := w.upgraded(), taskOf("w", "t")
	expect(t, "the command", m.await(m.submit(task, "echo 1 > old")), "completed")

	w.writeUnsaved("unsaved", "2")
	expect(t, "an upload", m.upload(task, "new", "3"), "200")
	expect(t, "a deletion", m.stored("DELETE", task, "files?path=old"), "204")
	expect(t, "the sandbox", m.call("GET", "/sandbox/files"+query(task)+"&list=", nil), `["new","unsaved"]`)
	expect(t, "an unsaved file", m.stored("GET", task, "content?path=unsaved"), "404")
	expect(t, "that file with save", m.stored("GET", task, "content?path=unsaved&save=true"), "200 2")

	w.writeUnsaved("large", strings.Repeat("x", 1<<20+1))
	expect(t, "a save that fails", m.stored("DELETE", task, "files?path=new&save=true"), `409 {"error":"unsaved_files"`)
	expect(t, "an upload to a sandbox over its limit", m.put(task, "refused"), "400")
	expect(t, "that upload's file", m.call("GET", "/sandbox/files"+query(task)+"&path=refused", nil), "404")
	expect(t, "the file that was to be deleted", m.stored("GET", task, "content?path=new"), "200 3")
}

func TestTheCollectorWaitsForAReaderAndForTheRightToDelete(t *testing.T) {
	w := newWorld(t, 1)
	reader, m, task := w.upgraded(), w.upgraded(), taskOf("w", "t")
	packs := func() int { return strings.Count(fmt.Sprint(w.keys(task)), "tree/packs/") }
	collect := func() error { return m.api.Storage.CollectChanged(t.Context(), 0) }
	expect(t, "the first upload", m.upload(task, "file", "first"), "200")

	// The writer has its nodes in its cache, so only the reader reads a pack.
	held := w.holdCalls(http.MethodGet, func(key string) bool { return strings.Contains(key, "/tree/packs/") })
	read := make(chan string, 1)
	go func() { read <- reader.stored("GET", task, "content?path=file") }()
	<-held.arrived
	expect(t, "the second upload", m.upload(task, "file", "second"), "200")
	must(t, collect())
	held.proceed()
	expect(t, "the read that began before it", <-read, "200 first")

	w.s3.Intercept(s3test.DenyDeletes)
	eventually(t, "the collector to miss its right", func() bool { return errors.Is(collect(), bucket.ErrDenied) })
	expect(t, "the packs of both uploads", packs(), "4")
	expect(t, "an upload without the right", m.upload(task, "file", "third"), "200")

	w.s3.Intercept(nil)
	must(t, collect())
	expect(t, "the packs of the last upload", packs(), "2")
	w.s3.Calls()
	must(t, collect())
	expect(t, "the calls for a task that has not changed", w.s3.Calls(), "[]")
	expect(t, "the file", reader.stored("GET", task, "content?path=file"), "200 third")
}
