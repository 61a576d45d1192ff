package image

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/agentarea/pilotlight/hack/cache"
)

// compression is one way to store a layer.
type compression struct {
	extension string
	mediaType types.MediaType
	newWriter func(io.Writer) (io.WriteCloser, error)
}

var (
	gzipCompression = compression{".gz", types.OCILayer, func(w io.Writer) (io.WriteCloser, error) {
		return gzip.NewWriterLevel(w, gzip.BestSpeed)
	}}
	zstdCompression = compression{".zst", types.OCILayerZStd, func(w io.Writer) (io.WriteCloser, error) {
		return zstd.NewWriter(w)
	}}
)

// blob is a compressed layer in the cache.
type blob struct {
	file           string
	mediaType      types.MediaType
	size           int64
	digest, diffID v1.Hash
}

// compress returns the layer in its pushable form. Hashing is some twenty times faster than
// compressing, so the cache is keyed by the content itself and can never be stale.
func compress(store cache.Cache, layer Layer, c compression) (v1.Layer, error) {
	hash := sha256.New()
	if err := layer.writeTar(hash); err != nil {
		return nil, err
	}
	b := blob{mediaType: c.mediaType, diffID: v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(hash.Sum(nil))}}

	name := "layer.tar" + c.extension
	dir, err := store.Ensure(b.diffID.Hex+c.extension, func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		return layer.writeCompressed(filepath.Join(dir, name), c)
	})
	if err != nil {
		return nil, err
	}
	b.file = filepath.Join(dir, name)

	content, err := b.Compressed()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	if b.digest, b.size, err = v1.SHA256(content); err != nil {
		return nil, err
	}
	return partial.CompressedToLayer(b)
}

func (b blob) Digest() (v1.Hash, error)            { return b.digest, nil }
func (b blob) DiffID() (v1.Hash, error)            { return b.diffID, nil }
func (b blob) Size() (int64, error)                { return b.size, nil }
func (b blob) MediaType() (types.MediaType, error) { return b.mediaType, nil }
func (b blob) Compressed() (io.ReadCloser, error)  { return os.Open(b.file) }
