package protocol

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"
)

func call[Answer any](
	ctx context.Context, c Client, route Route, request any, parts ...part,
) (answer Answer, err error) {
	content := &partsReader{parts: parts}
	defer func() {
		if failure := content.stop(); err != nil && failure != nil {
			err = failure
		}
	}()
	body, err := c.sendContent(ctx, route, request, content, content.size())
	if err != nil {
		return answer, err
	}
	defer body.Close()
	stream := bufio.NewReader(body)
	if err := decodeHead(stream, MaxHeadBytes, &answer); err != nil {
		return answer, fmt.Errorf("reading the sandbox's answer to %s: %w", route.Path, err)
	}
	_, _ = stream.Peek(1) // seeing the end keeps the connection
	return answer, nil
}

func (c Client) send(ctx context.Context, route Route, request any) (io.ReadCloser, error) {
	return c.sendContent(ctx, route, request, nil, 0)
}

func (c Client) sendContent(
	ctx context.Context, route Route, request any, content io.Reader, size int64,
) (io.ReadCloser, error) {
	head, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	head = append(head, '\n')
	var body io.Reader = bytes.NewReader(head)
	if size > 0 {
		body = io.MultiReader(body, content)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.Address+route.Path, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = int64(len(head)) + size
	req.Header["Idempotency-Key"] = nil // lets the transport repeat a call on a stale connection
	req.Header.Set("Authorization", "Bearer "+c.Signer.Sign(Claims{
		PodUID: c.PodUID, Task: c.Task, Scope: route.Scope, Path: route.Path,
		HeadSHA256: Digest(head), ExpiresAt: time.Now().Add(TokenLifetime).Unix(),
	}))
	// Not through an http.Client, which would follow a pod's redirect.
	response, err := c.Transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("calling the sandbox's %s: %w", route.Path, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	line, err := ReadHead(bufio.NewReader(response.Body), bufferBytes)
	lacksRoute := response.StatusCode == http.StatusNotFound && string(line) == unknownRoute
	if lacksRoute && !slices.Contains(firstRoutes, route) {
		// A proxy in front of the pod may answer in the same words, but then it does so on every route.
		if err := c.Assign(ctx); err != nil {
			return nil, err
		}
		return nil, Errorf(Unsupported, "the sandbox was started by an earlier release, which lacks %s", route.Path)
	}
	refusal := &Error{}
	if err != nil || json.Unmarshal(line, refusal) != nil || !refusal.Code.known() {
		return nil, fmt.Errorf("the sandbox answered %s with status %d", route.Path, response.StatusCode)
	}
	return nil, refusal
}

func decodeHead(r *bufio.Reader, limit int, into any) error {
	head, err := ReadHead(r, limit)
	if err != nil {
		return err
	}
	return json.Unmarshal(head, into)
}

// callSmall is call for an answer of one item, which leaves a pod no room to fill the caller's memory.
func callSmall[Answer any](ctx context.Context, c Client, route Route, request any) (answer Answer, err error) {
	body, err := c.send(ctx, route, request)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	err = decodeHead(bufio.NewReader(body), bufferBytes, &answer)
	return answer, err
}

// callList is call for an answer that is an array. It counts the items as they come,
// since a short item takes far more memory than bytes on the wire.
func callList[Item any](ctx context.Context, c Client, route Route, request any, limit int) ([]Item, error) {
	body, err := c.send(ctx, route, request)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	stream := json.NewDecoder(io.LimitReader(body, MaxHeadBytes))
	if _, err := stream.Token(); err != nil {
		return nil, err
	}
	var items []Item
	for stream.More() {
		if len(items) == limit {
			return nil, Errorf(Failed, "the sandbox answered %s with more than %d items", route.Path, limit)
		}
		var item Item
		if err := stream.Decode(&item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := stream.Token(); err != nil {
		return nil, fmt.Errorf("reading the sandbox's answer to %s: %w", route.Path, err)
	}
	return items, nil
}

// once returns a client for calls that must not be repeated, or whose length is not known.
func (c Client) once() Client {
	c.Transport = chunkedTransport{c.Transport}
	return c
}

// chunkedTransport sends each body as a stream, which a transport cannot send again.
type chunkedTransport struct{ next http.RoundTripper }

func (t chunkedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	chunked := *request
	chunked.ContentLength = -1
	chunked.GetBody = nil
	return t.next.RoundTrip(&chunked)
}
