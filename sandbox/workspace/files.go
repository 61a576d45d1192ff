package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/readers"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// privateFolder is left out of listings.
const privateFolder = ".agentarea"

// Upload is a file that a caller sends.
type Upload struct {
	Path   string
	Mode   fs.FileMode
	Size   int64
	SHA256 string
	Body   io.Reader
}

// PutFile writes a file into the pod and commits. The file is source, wherever it lies.
// One that would pass a limit is refused before it is read, and changes nothing.
func (s *Store) PutFile(ctx context.Context, pod protocol.Client, state State, upload Upload) (State, error) {
	node := protocol.Entry{
		Path: protocol.Path(upload.Path), Kind: protocol.File, Mode: upload.Mode,
		Size: upload.Size, SHA256: strings.ToLower(upload.SHA256),
	}
	if err := CheckPath(upload.Path); err != nil {
		return state, err
	}
	if err := node.Check(); err != nil {
		return state, fileRefusal(err)
	}
	if err := s.limits.CheckFile(upload.Path, upload.Size); err != nil {
		return state, err
	}
	return s.withCheckout(pod, state, func(c *checkout) error {
		if err := c.refresh(ctx); err != nil {
			return err
		}
		if _, err := c.catchUp(ctx); err != nil {
			return err
		}
		if err := c.checkUpload(ctx, node); err != nil {
			return err
		}
		writing, cancel := podDeadline(ctx, 1, 4*node.Size) // the caller's line may be slow
		defer cancel()
		err := pod.PutFile(writing, node, bucket.Verified(upload.Body, node.Size, node.SHA256))
		if errors.Is(err, bucket.ErrMismatch) {
			return invalid("the content of %.200q does not have the given size and sha256", upload.Path)
		} else if err != nil {
			return fileRefusal(err)
		}
		c.uploaded = node.Path
		return c.commit(ctx)
	})
}

// checkUpload refuses a file with which the pod could not be committed, whatever else has changed in it.
func (c *checkout) checkUpload(ctx context.Context, file protocol.Entry) error {
	found, err := c.scanSource(ctx, false)
	if err != nil {
		return err
	}
	changes, err := c.localChanges(ctx, c.head.Source, found)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(changes, func(change format.Change) bool { return change.Path() == file.Path })
	if at < 0 {
		old, err := c.nodes.Lookup(ctx, c.head.Source, file.Path)
		if err != nil {
			return err
		}
		at, changes = len(changes), append(changes, format.Change{Old: old})
	}
	changes[at].New = &format.Entry{Entry: file}
	if c.inManifest {
		return c.store.publishLimits.checkChanges(c.head.Totals, changes)
	}
	return c.checkLimits(ctx, changes)
}

// GetFile streams a file from the pod, and tells its size.
func (s *Store) GetFile(ctx context.Context, pod protocol.Client, path string) (io.ReadCloser, int64, error) {
	if err := CheckPath(path); err != nil {
		return nil, 0, err
	}
	ctx, cancel := podDeadline(ctx, 1, 4*s.limits.FileBytes) // the caller's line may be slow
	head, content, err := pod.GetFile(ctx, protocol.Path(path))
	if err != nil {
		cancel()
		return nil, 0, fileRefusal(err)
	}
	body := readers.WithClose(content, func() error {
		defer cancel()
		return content.Close()
	})
	if err := s.limits.CheckFile(path, head.Size); err != nil {
		_ = body.Close()
		return nil, 0, err
	}
	return body, head.Size, nil
}

// ListFiles names the pod's files at or below a prefix, which may be empty. It leaves out dependency folders,
// and names that no request could ask for.
func (s *Store) ListFiles(ctx context.Context, pod protocol.Client, prefix string) ([]string, error) {
	if prefix = strings.TrimPrefix(prefix, "./"); prefix == "." || prefix == "/" {
		prefix = ""
	}
	if prefix = strings.TrimSuffix(prefix, "/"); prefix != "" {
		if err := CheckPath(prefix); err != nil {
			return nil, err
		}
	}
	ctx, cancel := podDeadline(ctx, 0, 0)
	defer cancel()
	request := protocol.ListRequest{Prefix: protocol.Path(prefix), Exclude: protocol.ExcludeDependencies()}
	listing, err := pod.List(ctx, request)
	if err != nil {
		return nil, fileRefusal(err)
	}
	if listing.Truncated {
		return nil, &LimitError{Limit: limitNames, Max: protocol.MaxNames, Path: prefix}
	}
	paths := make([]string, 0, len(listing.Paths))
	for _, p := range listing.Paths {
		if CheckPath(string(p)) == nil && !strings.HasPrefix(string(p), privateFolder+"/") {
			paths = append(paths, string(p))
		}
	}
	return paths, nil
}
