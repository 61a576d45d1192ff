package workspace

import (
	"context"
	"errors"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// checkout is one pod's copy of a workspace, for the length of one call.
type checkout struct {
	*storedTree
	pod   protocol.Client
	state State
	// oldPod says that the pod has turned out to run the first release's service.
	oldPod bool
	// uploaded is the file that this call has put into the pod, if any.
	uploaded protocol.Path
}

func (s *Store) withCheckout(pod protocol.Client, state State, work func(*checkout) error) (State, error) {
	t, err := s.openTree(pod.Task)
	if err != nil {
		return state, err
	}
	defer t.close()
	c := &checkout{storedTree: t, pod: pod, state: state}
	err = work(c)
	return c.state, err
}

// Pull brings into the pod what has been supplied or committed since it last agreed with S3.
// What the task has changed meanwhile stays, uncommitted.
func (s *Store) Pull(ctx context.Context, pod protocol.Client, state State) (State, error) {
	return s.withCheckout(pod, state, func(c *checkout) error {
		if err := c.refresh(ctx); err != nil {
			return err
		}
		_, err := c.catchUp(ctx)
		if _, tooMany := errors.AsType[*LimitError](err); tooMany || protocol.CodeOf(err) == protocol.TooLarge {
			return nil // the command that cleans up must run, even without the news
		}
		return err
	})
}

// IsCurrent reports that Pull would have nothing to do. It says no if it cannot tell.
// It only reads S3, and may run beside any other call.
func (s *Store) IsCurrent(ctx context.Context, task Task, state State) bool {
	if state.Tree == "" || !s.installation.Upgraded() {
		return false
	}
	t, err := s.openTree(task)
	if err != nil {
		return false
	}
	defer t.close()
	c := &checkout{storedTree: t, state: state}
	return c.peek(ctx) == nil && c.fence() == nil &&
		c.head.Generation == state.TreeGeneration && c.head.Source.String() == state.Tree
}

// catchUp merges the head into the pod, and reports whether there was anything to merge.
func (c *checkout) catchUp(ctx context.Context) (behind bool, err error) {
	if err := c.fence(); err != nil {
		return false, err
	}
	if found := c.found; found.ByPod && found.Epoch == c.state.Epoch && found.Generation > c.state.TreeGeneration {
		// This pod committed, and the State that said so was lost.
		c.state.Tree, c.state.TreeGeneration, c.state.Changes = found.Source.String(), found.Generation, ""
		c.state.PublishDue, behind = true, true
	}
	base, err := c.base(ctx)
	if err != nil {
		return false, err
	}
	if base.Digest == c.head.Source.Digest {
		c.agree(c.state.Changes)
		return behind, nil
	}

	scan, err := c.scanSource(ctx, true)
	if err != nil {
		return false, err
	}
	local, err := c.localChanges(ctx, base, scan)
	if err != nil {
		return false, err
	}
	ours, err := c.nodes.Apply(ctx, base, local, c.source.keep)
	if err != nil {
		return false, err
	}
	news, err := c.merge(ctx, base, ours, c.head.Source)
	if err != nil {
		return false, err
	}
	changesID := scan.id
	if len(news) > 0 {
		if changesID, err = c.download(ctx, newEntries(news), false); err != nil {
			return false, err
		}
	}
	if len(local) > 0 {
		changesID = ""
	}
	c.agree(changesID)
	return true, nil
}

// newEntries returns what the changes leave at their paths.
func newEntries(changes []format.Change) []format.Entry {
	entries := make([]format.Entry, len(changes))
	for i, change := range changes {
		if change.New == nil {
			change.New = removal(change.Path())
		}
		entries[i] = *change.New
	}
	return entries
}

// fence refuses to go on if a later pod has committed, or the task's files were deleted.
func (c *checkout) fence() error {
	manifestGone := c.etag == "" && c.pointer.etag == "" && c.state.Manifest != ""
	switch {
	case c.head.Epoch > c.state.Epoch:
		return ErrStale
	case c.head.Generation < c.state.TreeGeneration || manifestGone:
		return marked{errors.New("the task's files were deleted from S3, so this sandbox is stale"), ErrStale}
	}
	return nil
}

// base returns the source that the pod last agreed with.
func (c *checkout) base(ctx context.Context) (format.Ref, error) {
	if c.state.Tree != "" || c.state.Manifest == "" {
		return c.state.root()
	}
	if c.inManifest && c.state.Manifest == c.pointer.ManifestSHA256 {
		return c.head.Source, nil
	}
	agreed, err := c.history.load(ctx, format.Manifest{Generation: c.state.Generation, SHA256: c.state.Manifest})
	if err != nil {
		return format.Ref{}, err
	}
	root, _, err := c.inMemory(ctx, agreed.tree)
	return root, err
}

// agree records that the pod has taken in the head.
// changesID, unless it is empty, is the ID of the pod's Changes at a time when it held nothing else.
func (c *checkout) agree(changesID string) {
	if !c.inManifest {
		c.state.Tree, c.state.TreeGeneration = c.head.Source.String(), c.head.Generation
		c.state.Changes, c.state.Scan = changesID, ""
	} else if c.state.Tree != "" || c.state.Manifest != c.pointer.ManifestSHA256 {
		c.state = State{Epoch: c.state.Epoch, Generation: c.pointer.Generation, Manifest: c.pointer.ManifestSHA256}
	}
}
