package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/internal/lru"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

const (
	// Nodes are read and cached in aligned blocks, since those of one commit lie side by side.
	blockBytes      = 256 << 10
	blockCacheBytes = 32 << 20
	// blockOverheadBytes is what the cache spends on a block beside its bytes.
	blockOverheadBytes = 256
	// concurrentRequests bounds one call's requests to S3 at a time.
	concurrentRequests = 16
)

type blockKey struct {
	task  Task
	pack  format.Pack
	start int64
}

// nodeSource is a format.Source. It has the task's stored nodes, and those that this call keeps in memory.
type nodeSource struct {
	history
	blocks *lru.Cache[blockKey, []byte]
	kept   map[[sha256.Size]byte][]byte
}

// keep is the format.Sink for trees that are never stored. Their nodes have the zero Location.
func (s *nodeSource) keep(node []byte) (format.Location, error) {
	if s.kept == nil {
		s.kept = map[[sha256.Size]byte][]byte{}
	}
	s.kept[sha256.Sum256(node)] = node
	return format.Location{}, nil
}

func (s *nodeSource) keyOf(piece format.Piece) blockKey {
	return blockKey{s.task, piece.Pack, piece.Start - piece.Start%blockBytes}
}

// ReadNode implements format.Source.
func (s *nodeSource) ReadNode(ctx context.Context, ref format.Ref) ([]byte, error) {
	if ref.Generation == 0 {
		return s.kept[ref.Digest], nil
	}
	node := make([]byte, 0, ref.Size)
	for piece := range ref.Pieces(ref.Size, blockBytes) {
		key := s.keyOf(piece)
		block, err := s.block(ctx, key)
		if err != nil {
			return nil, err
		}
		if piece.End-key.start > int64(len(block)) {
			return nil, fmt.Errorf("%s is damaged: it ends early", s.folder.URI(key.pack.Key()))
		}
		node = append(node, block[piece.Start-key.start:piece.End-key.start]...)
	}
	if sha256.Sum256(node) != ref.Digest {
		// The reader will refuse it. Whoever repairs the pack should not have to restart the manager.
		for piece := range ref.Pieces(ref.Size, blockBytes) {
			s.blocks.Remove(s.keyOf(piece))
		}
	}
	return node, nil
}

func (s *nodeSource) block(ctx context.Context, key blockKey) ([]byte, error) {
	if block, ok := s.blocks.Get(key); ok {
		return block, nil
	}
	block, err := s.folder.ReadRange(ctx, key.pack.Key(), key.start, key.start+blockBytes)
	if err == nil {
		s.cache(key, block)
	}
	return block, err
}

func (s *nodeSource) cache(key blockKey, block []byte) {
	s.blocks.Add(s.task.WorkspaceID, key, block, len(block)+blockOverheadBytes)
}

// Prefetch implements format.Source. It fetches no more than the cache will hold until it is used.
func (s *nodeSource) Prefetch(ctx context.Context, refs []format.Ref) {
	const maxBlocks = blockCacheBytes / 2 / blockBytes
	missing := map[blockKey]bool{}
	for _, ref := range refs {
		if ref.Generation == 0 || len(missing) >= maxBlocks {
			continue
		}
		for piece := range ref.Pieces(ref.Size, blockBytes) {
			if _, cached := s.blocks.Get(s.keyOf(piece)); !cached {
				missing[s.keyOf(piece)] = true
			}
		}
	}
	if len(missing) < 2 {
		return
	}
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(concurrentRequests)
	for key := range missing {
		fetches.Go(func() error {
			_, err := s.block(ctx, key)
			return err
		})
	}
	_ = fetches.Wait() // ReadNode meets the error again
}
