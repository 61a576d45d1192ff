package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/internal/volume"
	"github.com/agentarea/pilotlight/knative/store"
)

// volumesPerQuery bounds the records that a list of volumes holds at a time.
const volumesPerQuery = 100

// ErrVolumeInUse refuses to erase the files of an instance that still exists, even if it sleeps or is stopped.
var ErrVolumeInUse = errors.New(`the instance still has this volume; delete it, or update it with "volume": false`)

func (s *Service) claims() *volume.Claims { return volume.New(s.Kube, s.Owner, s.Settings.Volumes) }

// checkVolume says why an instance cannot have its volume. It asks only the cluster, so it may run under a lock.
func (s *Service) checkVolume(ctx context.Context, i *instance.Instance) error {
	if !i.Spec.HasVolume() {
		return nil
	}
	return s.claims().Check(ctx, i)
}

// Volumes returns a workspace's volumes, or with no workspace all.
func (s *Service) Volumes(ctx context.Context, workspaceID string) ([]volume.Volume, error) {
	// The claims come first: a record is written before its claim, so a new volume never looks left behind.
	volumes, err := s.claims().List(ctx, workspaceID)
	if err != nil {
		return nil, err
	}
	for page := range slices.Chunk(volumes, volumesPerQuery) {
		byID := map[string]*instance.Instance{}
		for i, err := range s.Store.Each(ctx, store.Selection{IDs: volume.InstanceIDs(page)}) {
			if err != nil {
				return nil, err
			}
			byID[i.ID] = i
		}
		for n, v := range page {
			page[n].LeftBehind = !hasVolumeIn(byID[v.InstanceID], v.WorkspaceID)
		}
	}
	return volumes, nil
}

// PurgeVolume erases a volume that is left behind.
func (s *Service) PurgeVolume(ctx context.Context, workspaceID, instanceID string) error {
	// Until a deleted instance's row is gone, a reconcile that began earlier could make the claim again.
	if err := await(ctx, removalTimeout, func(ctx context.Context) (bool, error) {
		i, err := s.Store.Load(ctx, instanceID)
		if errors.Is(err, store.ErrNotFound) {
			return true, nil
		}
		return err == nil && !i.Deleted, err
	}); err != nil {
		return err
	}
	_, err := s.Store.WithLock(ctx, instanceID, func(ctx context.Context, record store.Record) error {
		i, err := record.Get(ctx)
		if err != nil {
			return err
		}
		if hasVolumeIn(i, workspaceID) {
			return ErrVolumeInUse
		}
		return s.claims().Delete(ctx, workspaceID, instanceID)
	})
	return err
}

// hasVolumeIn takes nil for no instance. An id may have passed to another workspace, whose volume is another.
func hasVolumeIn(i *instance.Instance, workspaceID string) bool {
	if i == nil || i.WorkspaceID != workspaceID {
		return false
	}
	return i.Spec.HasVolume() || (i.Update != nil && i.Candidate().Spec.HasVolume())
}

// DescribeKeptVolumes tells the caller of DeleteWorkspace what it has left behind, or returns "".
func (s *Service) DescribeKeptVolumes(ctx context.Context, workspaceID string) (string, error) {
	kept, err := s.keptVolumes(ctx, workspaceID)
	if err != nil || kept == 0 {
		return "", err
	}
	return fmt.Sprintf("its volumes (%d) and their namespace are kept; repeat with ?purge=true to erase them", kept), nil
}

// keptVolumes counts a workspace's volumes, but for those that are purged already.
func (s *Service) keptVolumes(ctx context.Context, workspaceID string) (kept int, err error) {
	volumes, err := s.claims().List(ctx, workspaceID)
	for _, v := range volumes {
		if v.Phase != volume.Deleting {
			kept++
		}
	}
	return kept, err
}
