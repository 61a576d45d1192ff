package protocol

import (
	"bufio"
	"context"
	"fmt"
	"io"
)

const (
	// MaxNames bounds the files, folders and symlinks of a workspace's source, and again of its dependency folders.
	MaxNames = 500_000
	// MaxNamesBytes bounds their paths and link targets together.
	MaxNamesBytes = 64 << 20

	// A list of changes may remove as much as it adds.
	maxChanges      = 2 * MaxNames
	maxChangesBytes = 2*MaxNamesBytes + 64*maxChanges
	maxIDBytes      = 128
)

// ChangesRequest is the head of ChangesRoute.
type ChangesRequest struct {
	// Since is the ID of an earlier answer, or of an Apply.
	Since string `json:"since,omitempty"`
	// Dependencies asks for the dependency folders and what is in them, in place of the source.
	Dependencies bool `json:"dependencies,omitempty"`
	// HashAll asks for every file's digest. Otherwise a file with a size that is new has none: the caller
	// cannot have its content, and will hash it while reading it.
	HashAll bool `json:"hash_all,omitempty"`
	// HashBytes is the most that is read for digests. Further files have none.
	HashBytes int64 `json:"hash_bytes"`
}

// Changes is what may differ from the state that Since names. An entry can be listed and yet be as it was.
//
// The source is all that lies outside dependency folders, those folders themselves, and whatever in them
// was put there by PutFile or Apply, or was source before its folder became one.
type Changes struct {
	ID string `json:"id"`
	// Full says that Since was not known, so that Entries is all there is.
	Full            bool `json:"full,omitempty"`
	HasDependencies bool `json:"has_dependencies,omitempty"`
	// Exceeded is the limit that stopped the search, at the path At. Entries is incomplete then.
	Exceeded Limit `json:"exceeded,omitempty"`
	At       Path  `json:"at,omitempty"`

	// Entries follow the head, in no order, as a list of Count entries and Bytes bytes.
	Entries []Entry `json:"-"`
	Count   int     `json:"count"`
	Bytes   int     `json:"bytes"`
}

// Changes lists what has changed. The list stays in the pod until admit has accepted its size.
func (c Client) Changes(
	ctx context.Context, request ChangesRequest, admit func(count, bytes int) error,
) (Changes, error) {
	body, err := c.send(ctx, ChangesRoute, request)
	if err != nil {
		return Changes{}, err
	}
	defer body.Close()
	stream := bufio.NewReader(body)
	var changes Changes
	if err := decodeHead(stream, bufferBytes, &changes); err != nil {
		return Changes{}, fmt.Errorf("reading the sandbox's changes: %w", err)
	}
	if changes.Count < 0 || changes.Count > maxChanges || changes.Bytes < 0 || changes.Bytes > maxChangesBytes ||
		len(changes.ID) > maxIDBytes {
		return Changes{}, Errorf(Failed, "the sandbox's list of changes is malformed: a size is out of range")
	}
	if err := admit(changes.Count, changes.Bytes); err != nil {
		return Changes{}, err
	}
	list := make([]byte, changes.Bytes)
	if _, err := io.ReadFull(stream, list); err != nil {
		return Changes{}, fmt.Errorf("reading the sandbox's changes: %w", err)
	}
	_, _ = stream.Peek(1) // seeing the end keeps the connection
	if changes.Entries, err = ParseEntries(list, changes.Count); err != nil {
		return Changes{}, Errorf(Failed, "the sandbox's list of changes is malformed: %v", err)
	}
	return changes, nil
}

// ApplyRequest is the head of ApplyRoute. The content of each File follows it, in order.
type ApplyRequest struct {
	// List has Count entries, which are applied as a WriteRequest's are.
	List  []byte `json:"list"`
	Count int    `json:"count"`
	// Dependencies says that they belong to dependency folders, and are not source.
	Dependencies bool `json:"dependencies,omitempty"`
}

// WriteRequestOf splits a list into the paths that are Removed and the other entries.
func WriteRequestOf(entries []Entry) WriteRequest {
	request := WriteRequest{Entries: make([]Entry, 0, len(entries))}
	for _, entry := range entries {
		if entry.Kind == Removed {
			request.Remove = append(request.Remove, entry.Path)
		} else {
			request.Entries = append(request.Entries, entry)
		}
	}
	return request
}

// Applied is the answer of ApplyRoute.
type Applied struct {
	// ID names the last Changes together with all that was applied since.
	ID string `json:"id"`
}

// Apply is Write that also sets times. content has the bytes of all the files, one after another.
func (c Client) Apply(ctx context.Context, entries []Entry, dependencies bool, content io.Reader) (Applied, error) {
	request := ApplyRequest{Count: len(entries), Dependencies: dependencies}
	var size int64
	for _, entry := range entries {
		request.List = AppendEntry(request.List, entry)
		size += entry.Size
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(content), nil }
	applied, err := call[Applied](ctx, c, ApplyRoute, request, part{"files", size, open})
	if len(applied.ID) > maxIDBytes {
		return Applied{}, Errorf(Failed, "the sandbox's answer is malformed: its id has %d bytes", len(applied.ID))
	}
	return applied, err
}
