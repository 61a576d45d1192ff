package e2b

import (
	"encoding/json"
	"os"
	"testing"

	"connectrpc.com/connect"
)

func TestWatchDirStreamsUntilItsFolderGoes(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	box.uploadText(t, "top/below/file", "old")
	client := rpcClient[json.RawMessage, json.RawMessage](box, filesystemService+"WatchDir")
	request := json.RawMessage(`{"path":"top","recursive":true}`)
	stream, err := client.CallServerStream(t.Context(), connect.NewRequest(&request))
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	expect := func(want string) {
		t.Helper()
		if !stream.Receive() || string(*stream.Msg()) != want {
			t.Fatalf("got %s (%v), want %s", *stream.Msg(), stream.Err(), want)
		}
	}
	expect(`{"start":{}}`)
	box.uploadText(t, "top/below/file", "new")
	expect(`{"filesystem":{"name":"below/file","type":"EVENT_TYPE_WRITE"}}`)
	if err := os.Rename(box.Service.Workspace+"/top", box.Service.Workspace+"/moved"); err != nil {
		t.Fatal(err)
	}
	if stream.Receive() || connect.CodeOf(stream.Err()) != connect.CodeNotFound {
		t.Errorf("the stream ended with %v", stream.Err())
	}
}

func TestAWatcherIsPolledThroughAnyManager(t *testing.T) {
	t.Parallel()
	first := startSandbox(t)
	second := first.throughAnotherManager(t)

	expectFragments(t, "entries", first.filesystem(t, "CreateWatcher", `{"includeEntry":true}`), "includeEntry:")
	watcher := first.filesystem(t, "CreateWatcher", `{"path":"~"}`)
	expectFragments(t, "creating", watcher, `{"watcherId":"`)
	first.uploadText(t, "file", "text")
	expectFragments(t, "the first poll", second.filesystem(t, "GetWatcherEvents", watcher),
		`{"events":[{"name":"file","type":"EVENT_TYPE_CREATE"},`, `{"name":"file","type":"EVENT_TYPE_WRITE"}]}`)
	expectFragments(t, "the second poll", first.filesystem(t, "GetWatcherEvents", watcher), `{}`)
	expectFragments(t, "removing", second.filesystem(t, "RemoveWatcher", watcher), `{}`)
	expectFragments(t, "a poll after that", first.filesystem(t, "GetWatcherEvents", watcher), `"not_found"`)
}
