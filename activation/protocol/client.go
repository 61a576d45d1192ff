package protocol

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/agentarea/pilotlight/internal/readers"
)

const bufferBytes = 64 << 10

// unknownRoute is how the service's http.ServeMux answers a route that it lacks.
const unknownRoute = "404 page not found\n"

// Client calls one pod for one task. It is a plain value: make one wherever it is needed.
// It has no deadline of its own, and bounds and checks the form of what the pod answers,
// but cannot know that it is true.
type Client struct {
	Transport http.RoundTripper // shared; see NewTransport
	Signer    *Signer
	Address   string // host:port
	PodUID    string
	Task      Task
}

// NewTransport keeps connections to pods open, and uses no proxy.
func NewTransport() *http.Transport {
	return &http.Transport{
		DialContext:            (&net.Dialer{Timeout: 5 * time.Second, KeepAlive: 5 * time.Second}).DialContext,
		MaxIdleConnsPerHost:    4,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 16 << 10,
		DisableCompression:     true,
	}
}

// Activate makes the pod ready and describes its runtime. The image is nil in ImageMode.
// Once it has succeeded it answers at once, and a nil image will do in either mode.
// After the code Failed, or a broken transfer of layers, the pod is of no use.
func (c Client) Activate(ctx context.Context, image *Image) (Runtime, error) {
	return c.activate(ctx, ActivateRequest{Image: image})
}

// ActivateUnmeasured is Activate for a pod that will never be asked for its runtime.
// It saves the pod from running each of the image's tools.
func (c Client) ActivateUnmeasured(ctx context.Context, image *Image) error {
	_, err := c.activate(ctx, ActivateRequest{Image: image, SkipMeasuring: true})
	return err
}

func (c Client) activate(ctx context.Context, request ActivateRequest) (Runtime, error) {
	c.Task = Task{}
	var parts []part
	if image := request.Image; image != nil {
		for _, layer := range image.Layers {
			parts = append(parts, part{"layer " + layer.SHA256, layer.Size, func() (io.ReadCloser, error) { return layer.Open(ctx) }})
		}
	}
	return call[Runtime](ctx, c, ActivateRoute, request, parts...)
}

// Assign binds the pod to the client's task, for good. Another task's is Unauthorized.
func (c Client) Assign(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, AssignRoute, struct{}{})
	return err
}

// Execute starts the command unless its ID is known, and then does what Wait does.
// The command runs on whatever becomes of this call.
func (c Client) Execute(ctx context.Context, command Command, wait time.Duration) (Execution, error) {
	route := ExecuteRoute
	if command.Dir != "" || len(command.Stdin) > 0 || command.KeepEnd {
		route = ExecuteV2Route
	}
	return call[Execution](ctx, c, route, ExecuteRequest{command, wait})
}

// Wait returns the status when the execution has ended, or after wait (at most MaxWait).
// NotFound means that this pod never started it.
func (c Client) Wait(ctx context.Context, id string, wait time.Duration) (Execution, error) {
	return call[Execution](ctx, c, WaitRoute, WaitRequest{id, wait})
}

// Kill ends a running command with all that it started, and returns its last status.
// An unknown ID is recorded as Killed, so an Execute that is still on its way starts nothing.
func (c Client) Kill(ctx context.Context, id string) (Execution, error) {
	return call[Execution](ctx, c, KillRoute, WaitRequest{id, MaxWait})
}

// Output streams an execution's raw output.
func (c Client) Output(ctx context.Context, request OutputRequest) (io.ReadCloser, error) {
	body, err := c.send(ctx, OutputRoute, request)
	if err != nil {
		return nil, err
	}
	return readers.WithClose(io.LimitReader(body, MaxOutputBytes), body.Close), nil
}

// PutFile writes one File, whole or not at all; content that lacks its digest is Invalid.
// It makes missing parents, and follows symlinks that stay in the workspace.
func (c Client) PutFile(ctx context.Context, file Entry, content io.Reader) error {
	file.Kind = File
	open := func() (io.ReadCloser, error) { return io.NopCloser(content), nil }
	_, err := call[struct{}](ctx, c, PutFileRoute, file, part{string(file.Path), file.Size, open})
	return err
}

// GetFile streams one regular file. It follows symlinks that stay in the workspace.
func (c Client) GetFile(ctx context.Context, path Path) (FileHead, io.ReadCloser, error) {
	body, err := c.send(ctx, GetFileRoute, FileRequest{path})
	if err != nil {
		return FileHead{}, nil, err
	}
	head, content, err := nextFile(bufio.NewReader(body))
	if err != nil {
		_ = body.Close()
		return FileHead{}, nil, err
	}
	return head, readers.WithClose(content, body.Close), nil
}

// List names files without reading them. A missing prefix has none.
func (c Client) List(ctx context.Context, request ListRequest) (Listing, error) {
	return call[Listing](ctx, c, ListRoute, request)
}

// Scan describes the workspace. It reads only files that may have changed.
func (c Client) Scan(ctx context.Context, request ScanRequest) (Scan, error) {
	scan, err := call[Scan](ctx, c, ScanRoute, request)
	if err != nil {
		return Scan{}, err
	}
	for _, entry := range scan.Entries {
		if err := entry.Check(); err != nil {
			return Scan{}, Errorf(Failed, "the sandbox's scan is malformed: %v", err)
		}
	}
	return scan, nil
}

// Read streams files in one request, and calls visit for each in turn. It follows no symlink.
// A background process may have changed a file since it was scanned, and one that
// shrinks while it is sent breaks the stream.
func (c Client) Read(ctx context.Context, paths []Path, visit func(Path, FileHead, io.Reader) error) error {
	body, err := c.send(ctx, ReadRoute, ReadRequest{paths})
	if err != nil {
		return err
	}
	defer body.Close()
	stream := bufio.NewReaderSize(body, bufferBytes)
	for _, path := range paths {
		head, content, err := nextFile(stream)
		if err != nil {
			return fmt.Errorf("reading %q from the sandbox: %w", path, err)
		}
		if err := visit(path, head, content); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return fmt.Errorf("reading %q from the sandbox: %w", path, err)
		}
	}
	_, _ = stream.Peek(1) // seeing the end keeps the connection
	return nil
}

// Write changes the workspace in one request. It calls open for each File that is not
// empty, in order and one at a time, and never after it has returned.
// Each file appears whole or not at all; the batch may stop halfway.
func (c Client) Write(ctx context.Context, request WriteRequest, open func(Entry) (io.ReadCloser, error)) error {
	var parts []part
	for _, entry := range request.Entries {
		if entry.Kind == File && entry.Size > 0 {
			parts = append(parts, part{string(entry.Path), entry.Size, func() (io.ReadCloser, error) { return open(entry) }})
		}
	}
	_, err := call[struct{}](ctx, c, WriteRoute, request, parts...)
	return err
}

func nextFile(r *bufio.Reader) (FileHead, io.Reader, error) {
	var head FileHead
	if err := decodeHead(r, bufferBytes, &head); err != nil {
		return head, nil, err
	}
	if head.Size < 0 {
		return head, nil, Errorf(Failed, "the sandbox gave a negative size")
	}
	return head, Exactly(r, head.Size), nil
}
