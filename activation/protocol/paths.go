package protocol

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/agentarea/pilotlight/internal/readers"
)

// The routes for paths. Unlike those for the workspace's files, they reach whatever a command could.
// A path is absolute, or starts at UserHomeDir. What the user may not do is Invalid.
var (
	ReadPathRoute   = Route{"/v1/paths/read", ScopeFiles}
	WritePathRoute  = Route{"/v1/paths/write", ScopeFiles}
	StatPathRoute   = Route{"/v1/paths/stat", ScopeFiles}
	ListPathRoute   = Route{"/v1/paths/list", ScopeFiles}
	MakeDirRoute    = Route{"/v1/paths/mkdir", ScopeFiles}
	MovePathRoute   = Route{"/v1/paths/move", ScopeFiles}
	RemovePathRoute = Route{"/v1/paths/remove", ScopeFiles}
)

const (
	// MaxWriteBytes bounds the content of one WritePath.
	MaxWriteBytes = 4 << 30
	// MaxListedNames and MaxListedBytes bound one ListPath: its entries, and their paths and targets together.
	MaxListedNames = 50_000
	MaxListedBytes = 4 << 20
	// MaxGeneratedBytes bounds a file whose size shows only when it is read, as those in /proc.
	MaxGeneratedBytes = 8 << 20
)

// PathInfo describes a name.
type PathInfo struct {
	Path    Path        `json:"path"` // absolute, with the symlinks that the request had
	Mode    fs.FileMode `json:"mode"` // its type and permissions
	Size    int64       `json:"size"`
	UID     uint32      `json:"uid"`
	GID     uint32      `json:"gid"`
	ModTime int64       `json:"mod_time"` // Unix nanoseconds

	// Target is where a symlink leads in the end. TargetMode is nil if nothing can be reached there.
	Target     Path         `json:"target,omitempty"`
	TargetMode *fs.FileMode `json:"target_mode,omitempty"`
}

// PathRequest is the head of the routes that take one path and nothing else.
type PathRequest struct {
	Path Path `json:"path"`
}

// ReadPathRequest is the head of ReadPathRoute. The answer is a PathContent and its bytes.
type ReadPathRequest struct {
	Path   Path  `json:"path"`
	Offset int64 `json:"offset,omitempty"` // counts from the end if it is negative
	Length int64 `json:"length,omitempty"` // at most; 0 is all the rest
}

// PathContent comes before Length bytes, which start at Offset in a file of Size bytes.
type PathContent struct {
	Size    int64 `json:"size"`
	Offset  int64 `json:"offset"`
	Length  int64 `json:"length"`
	ModTime int64 `json:"mod_time"` // Unix nanoseconds
}

// ListPathRequest is the head of ListPathRoute.
type ListPathRequest struct {
	Path  Path `json:"path"`
	Depth int  `json:"depth"` // 1 is the folder's own names
}

// MovePathRequest is the head of MovePathRoute.
type MovePathRequest struct {
	From Path `json:"from"`
	To   Path `json:"to"`
}

// MadeDir is the answer of MakeDirRoute.
type MadeDir struct {
	Info    PathInfo `json:"info"`
	Existed bool     `json:"existed,omitempty"`
}

// ReadPath streams a regular file, or a part of it. A file that shrinks meanwhile breaks the stream.
func (c Client) ReadPath(ctx context.Context, request ReadPathRequest) (PathContent, io.ReadCloser, error) {
	body, err := c.send(ctx, ReadPathRoute, request)
	if err != nil {
		return PathContent{}, nil, err
	}
	stream := bufio.NewReader(body)
	var head PathContent
	err = decodeHead(stream, bufferBytes, &head)
	if err == nil && (min(head.Size, head.Offset, head.Length) < 0 || head.Length > head.Size-head.Offset) {
		err = Errorf(Failed, "the sandbox gave an impossible size")
	}
	if err != nil {
		_ = body.Close()
		return PathContent{}, nil, err
	}
	return head, readers.WithClose(Exactly(stream, head.Length), body.Close), nil
}

// WritePath writes all of content to a file, whole or not at all, and makes the folders above it.
// It follows symlinks, and a file that exists keeps its mode. The token signs the path, but not the content.
// An error of content is returned wrapped, and content is not read after the call has returned.
func (c Client) WritePath(ctx context.Context, path Path, content io.Reader) (PathInfo, error) {
	source := readers.Lend(http.MaxBytesReader(nil, io.NopCloser(content), MaxWriteBytes))
	body, err := c.once().sendContent(ctx, WritePathRoute, PathRequest{path}, source, MaxWriteBytes)
	failure := source.TakeBack()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](failure); tooLarge {
		failure = Errorf(TooLarge, "a write takes at most %d bytes", int64(MaxWriteBytes))
	}
	if err != nil && failure != nil {
		return PathInfo{}, fmt.Errorf("reading the content for %q: %w", path, failure)
	}
	if err != nil {
		return PathInfo{}, err
	}
	defer body.Close()
	var info PathInfo
	err = decodeHead(bufio.NewReader(body), bufferBytes, &info)
	return info, err
}

// StatPath describes a name. If that is a symlink, it describes the link and says where it leads.
func (c Client) StatPath(ctx context.Context, path Path) (PathInfo, error) {
	return callSmall[PathInfo](ctx, c, StatPathRoute, PathRequest{path})
}

// ListPath describes what is in a folder, by name, each folder followed by what is in it.
// Below the folder it enters no symlink, and no folder that the user may not read.
func (c Client) ListPath(ctx context.Context, path Path, depth int) ([]PathInfo, error) {
	return callList[PathInfo](ctx, c, ListPathRoute, ListPathRequest{path, depth}, MaxListedNames)
}

// MakeDir makes a folder and those above it.
func (c Client) MakeDir(ctx context.Context, path Path) (MadeDir, error) {
	return callSmall[MadeDir](ctx, c, MakeDirRoute, PathRequest{path})
}

// MovePath gives a name a new path, also on another volume, and makes the folders above that.
// It replaces a file or an empty folder.
func (c Client) MovePath(ctx context.Context, from, to Path) (PathInfo, error) {
	return callSmall[PathInfo](ctx, c.once(), MovePathRoute, MovePathRequest{from, to})
}

// RemovePath removes a name with all that is below it. A missing name is no error.
func (c Client) RemovePath(ctx context.Context, path Path) error {
	_, err := callSmall[struct{}](ctx, c, RemovePathRoute, PathRequest{path})
	return err
}
