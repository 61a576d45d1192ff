package workspace

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/readers"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// Managers sign what they write with user metadata, which the Python API neither sees nor keeps.
const (
	epochKey     = "sandbox-epoch"
	publishedKey = "published"
)

type signature struct {
	byManager bool
	// epoch is that of the pod in whose name it was written.
	epoch int64
	// published says that the manifest is a copy of the task's own tree.
	published bool
}

func (s signature) metadata() map[string]string {
	return map[string]string{epochKey: strconv.FormatInt(s.epoch, 10), publishedKey: strconv.FormatBool(s.published)}
}

func signatureOf(document bucket.Object) signature {
	epoch, err := strconv.ParseInt(document.Metadata[epochKey], 10, 64)
	return signature{byManager: err == nil, epoch: epoch, published: document.Metadata[publishedKey] == "true"}
}

// history is one task's folder in S3, and the Python API's manifests in it.
type history struct {
	task   Task
	folder bucket.Folder
	// memory must be released by whoever loads a generation.
	memory *share
}

func (s *Store) history(task Task) (history, error) {
	folder, err := s.Folder(task)
	return history{task, folder, &share{budget: &s.memory}}, err
}

// current reads the pointer.
func (h history) current(ctx context.Context) (pointer, error) {
	data, found, err := h.folder.Read(ctx, pointerKey, maxDocumentBytes)
	if errors.Is(err, bucket.ErrNotFound) {
		return pointer{}, nil
	} else if err != nil {
		return pointer{}, err
	}
	p, err := parsePointer(data, h.task, h.folder)
	if err != nil {
		return pointer{}, fmt.Errorf("%s is malformed: %w", h.folder.URI(pointerKey), err)
	}
	p.etag, p.signature = found.ETag, signatureOf(found)
	return p, nil
}

// load reads a generation. Without a digest it is the empty one.
func (h history) load(ctx context.Context, name format.Manifest) (*snapshot, error) {
	if name.SHA256 == "" {
		return newSnapshot(manifest{}, nil)
	}
	key := manifestKey(name.Generation, name.SHA256)
	data, found, err := h.read(ctx, key, name.SHA256)
	if err != nil {
		return nil, err
	}
	m, err := parseManifest(data, h.task, h.folder)
	if err != nil {
		return nil, fmt.Errorf("%s is malformed: %w", h.folder.URI(key), err)
	}
	var extrasContent []byte
	for _, entry := range m.Entries {
		if entry.Path == extrasPath && !entry.Deleted {
			if extrasContent, _, err = h.read(ctx, objectKey(entry.SHA256), entry.SHA256); err != nil {
				return nil, err
			}
		}
	}
	s, err := newSnapshot(m, extrasContent)
	if err != nil {
		return nil, fmt.Errorf("%s is malformed: %w", h.folder.URI(key), err)
	}
	s.author = authorOf(m, data, found)
	return s, nil
}

// authorOf knows the first release's manifests, which are not signed, by their exact bytes: Go's order of
// fields, escapes and lack of spaces.
func authorOf(m manifest, data []byte, found bucket.Object) author {
	if signatureOf(found).published {
		return byPublishing
	}
	if bytes.HasPrefix(data, []byte(`{"schema_version":1,"workspace_id":`)) {
		if ours, err := json.Marshal(m); err == nil && bytes.Equal(ours, data) {
			return byFirstRelease
		}
	}
	return byPythonAPI
}

// follow reads the generation that a pointer names.
func (h history) follow(ctx context.Context, p pointer) (*snapshot, error) {
	s, err := h.load(ctx, p.manifest())
	if err == nil && s.header != p.header {
		return nil, h.disagreement()
	}
	return s, err
}

func (h history) disagreement() error {
	return fmt.Errorf("%s and its manifest disagree on which generation they are", h.folder.URI(pointerKey))
}

// find names the manifest of an earlier generation, and tells whether it was published.
// Of several, all but the one with the highest fencing token were left by commits that failed.
func (h history) find(ctx context.Context, generation int64) (found format.Manifest, published bool, err error) {
	const maxCandidates = 16
	prefix := fmt.Sprintf("manifests/%d-", generation)
	keys, err := h.folder.Keys(ctx, prefix, maxCandidates)
	if err != nil {
		return found, false, err
	}
	highest := int64(-1)
	for _, key := range keys {
		name := format.Manifest{Generation: generation, SHA256: strings.TrimSuffix(key[len(prefix):], ".json")}
		if len(keys) == 1 {
			object, err := h.folder.Stat(ctx, key)
			return name, signatureOf(object).published, err
		}
		candidate, err := h.load(ctx, name)
		if err != nil {
			return found, false, err
		}
		if candidate.FencingToken > highest {
			found, published, highest = name, candidate.author == byPublishing, candidate.FencingToken
		}
	}
	if highest < 0 {
		return found, false, bucket.ErrNotFound
	}
	return found, published, nil
}

func (h history) read(ctx context.Context, key, digest string) ([]byte, bucket.Object, error) {
	data, found, err := h.folder.ReadIf(ctx, key, maxManifestBytes, func(size int64) error {
		return h.memory.reserve(ctx, forManifests, manifestFactor*size)
	})
	if err == nil && protocol.Digest(data) != digest {
		return nil, found, fmt.Errorf("%s is damaged: it does not have its digest", h.folder.URI(key))
	}
	return data, found, err
}

// add stores content under its digest.
func (h history) add(ctx context.Context, content bucket.Content) (object, error) {
	if content.Size == 0 {
		// Most commands leave stderr empty, so this object is usually there.
		if found, err := h.folder.Stat(ctx, objectKey(content.SHA256)); err == nil {
			return object{found.Identity(), found.Size}, nil
		}
	}
	added, err := h.folder.Add(ctx, objectKey(content.SHA256), content)
	return object{added.Identity(), added.Size}, err
}

// writeManifest stores the generation after last, and returns a pointer to it. Nobody sees it yet.
func (h history) writeManifest(
	ctx context.Context, t tree, last *snapshot, fencingToken int64, by signature,
) (pointer, error) {
	stored := last.objects
	entries, extrasContent, err := express(t, last, h.folder)
	if err != nil {
		return pointer{}, err
	}
	if extrasContent != nil {
		if err := readable(extrasContent); err != nil {
			return pointer{}, err
		}
		content := bucket.Bytes(extrasContent, jsonType)
		if _, ok := stored[content.SHA256]; !ok {
			added, err := h.add(ctx, content)
			if err != nil {
				return pointer{}, err
			}
			stored[content.SHA256] = added
		}
		entries = append(entries, newEntry(h.folder, extrasPath, content.SHA256, stored[content.SHA256], 0o644))
	}
	sortEntries(entries)
	next := header{schemaVersion, h.task.WorkspaceID, h.task.TaskID, last.Generation + 1, last.Generation, fencingToken}
	data, err := json.Marshal(manifest{next, entries})
	if err = errors.Join(err, readable(data)); err != nil {
		return pointer{}, err
	}
	content := bucket.Bytes(data, jsonType)
	content.Metadata = by.metadata()
	key := manifestKey(next.Generation, content.SHA256)
	_, err = h.folder.Add(ctx, key, content)
	return pointer{header: next, ManifestURI: h.folder.URI(key), ManifestSHA256: content.SHA256, signature: by}, err
}

// readable refuses to write what load would refuse to read.
func readable(data []byte) error {
	if len(data) > maxManifestBytes {
		return &LimitError{Limit: limitManifest, Max: maxManifestBytes, Used: int64(len(data))}
	}
	return nil
}

// swap replaces a document that has the given ETag, and returns the new ETag.
func (h history) swap(ctx context.Context, key, etag string, document any, by signature) (string, error) {
	data, err := json.Marshal(document)
	if err != nil {
		return "", err
	}
	content := bucket.Bytes(data, jsonType)
	content.Metadata = by.metadata()
	written, err := h.folder.Swap(ctx, key, etag, content)
	return written.ETag, err
}

// open streams an object, which fails before its last byte unless it has its digest.
func (h history) open(ctx context.Context, digest string, o object) (io.ReadCloser, error) {
	body, _, err := h.folder.Open(ctx, objectKey(digest), o.identity, o.size)
	if err != nil {
		return nil, err
	}
	return readers.WithClose(bucket.Verified(body, o.size, digest), body.Close), nil
}
