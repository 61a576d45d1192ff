package e2b

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/agentarea/pilotlight/activation/protocol"
)

const filesystemService = "/filesystem.Filesystem/"

func (s *Server) registerFiles(mux *http.ServeMux) {
	budget := newAnswerBudget()
	handleUnary(mux, filesystemService+"Stat", statPath)
	handleUnary(mux, filesystemService+"ListDir", budget.listDir)
	handleUnary(mux, filesystemService+"MakeDir", s.makeDir)
	handleUnary(mux, filesystemService+"Move", s.movePath)
	handleUnary(mux, filesystemService+"Remove", s.removePath)
	s.registerWatches(mux, budget)
	s.registerTransfers(mux)
}

type pathRequest struct {
	Path string `json:"path"`
}

type listDirRequest struct {
	Path  string `json:"path"`
	Depth uint32 `json:"depth"`
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

type entryResponse struct {
	Entry entryInfo `json:"entry"`
}

type listDirResponse struct {
	Entries []entryInfo `json:"entries"`
}

// entryInfo describes a name. JSON replaces each byte of a name that is not UTF-8 with U+FFFD.
type entryInfo struct {
	Name          string    `json:"name"`
	Type          string    `json:"type,omitempty"` // none for a FIFO, a socket or a device
	Path          string    `json:"path"`
	Size          int64     `json:"size,string"`
	Mode          uint32    `json:"mode"`
	Permissions   string    `json:"permissions"`
	Owner         string    `json:"owner"`
	Group         string    `json:"group"`
	ModifiedTime  time.Time `json:"modifiedTime"`
	SymlinkTarget string    `json:"symlinkTarget,omitempty"`
	IsSymlink     bool      `json:"isSymlink,omitempty"`
}

var entryTypes = map[fs.FileMode]string{
	0: "FILE_TYPE_FILE", fs.ModeDir: "FILE_TYPE_DIRECTORY", fs.ModeSymlink: "FILE_TYPE_SYMLINK",
}

// entryOf gives a symlink the type and mode of its target, as E2B does, if that is a file or a folder.
func entryOf(info protocol.PathInfo) entryInfo {
	mode := info.Mode
	if target := info.TargetMode; target != nil && (target.IsRegular() || target.IsDir()) {
		mode = *target
	}
	return entryInfo{
		Name:          path.Base(string(info.Path)),
		Type:          entryTypes[mode.Type()],
		Path:          string(info.Path),
		Size:          info.Size,
		Mode:          uint32(mode.Perm()),
		Permissions:   info.Mode.String(),
		Owner:         accountName(info.UID),
		Group:         accountName(info.GID),
		ModifiedTime:  time.Unix(0, info.ModTime).UTC(),
		SymlinkTarget: string(info.Target),
		IsSymlink:     info.Mode.Type() == fs.ModeSymlink,
	}
}

// accountName names a user or a group.
func accountName(id uint32) string {
	switch id {
	case protocol.UID:
		return sandboxUser
	case 0:
		return "root"
	}
	return strconv.FormatUint(uint64(id), 10)
}

// podPath turns "~" into a relative path, which in the pod starts at the user's home.
func podPath(name string) protocol.Path {
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = "." + name[1:]
	}
	return protocol.Path(name)
}

func statPath(ctx context.Context, request *pathRequest) (*entryResponse, error) {
	info, err := sandboxOf(ctx).Pod.StatPath(ctx, podPath(request.Path))
	return &entryResponse{entryOf(info)}, err
}

func (b answerBudget) listDir(ctx context.Context, request *listDirRequest) (*listDirResponse, error) {
	depth := int(min(max(request.Depth, 1), protocol.MaxPathDepth))
	infos, err := b.pod(ctx).ListPath(ctx, podPath(request.Path), depth)
	response := &listDirResponse{Entries: make([]entryInfo, len(infos))}
	for i, info := range infos {
		response.Entries[i] = entryOf(info)
	}
	return response, withoutRetryAdvice(err)
}

// withoutRetryAdvice keeps a size limit from becoming resource_exhausted, for which the SDK says to try again later.
func withoutRetryAdvice(err error) error {
	if protocol.CodeOf(err) == protocol.TooLarge {
		return connect.NewError(connect.CodeOutOfRange, err)
	}
	return err
}

// The calls that change files report a change also when they fail, since they may have got halfway.

func (s *Server) makeDir(ctx context.Context, request *pathRequest) (*entryResponse, error) {
	sandbox := sandboxOf(ctx)
	defer s.Sandboxes.Changed(sandbox.ID)
	made, err := sandbox.Pod.MakeDir(ctx, podPath(request.Path))
	if err == nil && made.Existed {
		err = connect.NewError(connect.CodeAlreadyExists, fmt.Errorf("path %q: the directory exists", made.Info.Path))
	}
	return &entryResponse{entryOf(made.Info)}, withoutRetryAdvice(err)
}

func (s *Server) movePath(ctx context.Context, request *moveRequest) (*entryResponse, error) {
	sandbox := sandboxOf(ctx)
	defer s.Sandboxes.Changed(sandbox.ID)
	info, err := sandbox.Pod.MovePath(ctx, podPath(request.Source), podPath(request.Destination))
	return &entryResponse{entryOf(info)}, withoutRetryAdvice(err)
}

func (s *Server) removePath(ctx context.Context, request *pathRequest) (*struct{}, error) {
	sandbox := sandboxOf(ctx)
	defer s.Sandboxes.Changed(sandbox.ID)
	return &struct{}{}, sandbox.Pod.RemovePath(ctx, podPath(request.Path))
}
