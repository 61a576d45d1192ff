package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/internal/volume"
	"github.com/agentarea/pilotlight/knative/platform"
	"github.com/agentarea/pilotlight/knative/store"
)

// syncPageSize is how many records or rows a sync reads at a time, and how far it moves each walk.
const syncPageSize = 500

// walks is how far the syncs have come through all the records and all the rows: the last id of each, or "".
// The Python API's tables do not tell what has changed, so they are read in a circle, a page at each sync.
type walks struct {
	pageSize              int
	afterRecord, afterRow string
}

// comparison is what one sync has found so far.
type comparison struct {
	// compared has the ids that are done, since the two lists overlap.
	compared   map[string]bool
	withoutRow []store.Follower
	failures   error
}

// Follow keeps instances in step with the Python API's rows until ctx ends. Every replica may run it.
func (s *Service) Follow(ctx context.Context, interval time.Duration) {
	at := walks{pageSize: syncPageSize}
	for {
		if err := s.syncFrom(ctx, &at); err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot follow the Python API's rows", "error", err)
		}
		if !clock.Sleep(ctx, interval) {
			return
		}
	}
}

// syncFrom compares every instance that is neither stopped nor hibernated with its row, and the next page of all.
// That only finds those that need a change. Each is then read again under its lock.
func (s *Service) syncFrom(ctx context.Context, at *walks) error {
	found := comparison{compared: map[string]bool{}}
	for after, more := "", true; more; more = after != "" {
		active, err := s.Store.ActiveFollowers(ctx, after, at.pageSize)
		if err != nil {
			return err
		}
		if after, err = s.compare(ctx, active, at.pageSize, &found); err != nil {
			return err
		}
	}
	records, err := s.Store.Followers(ctx, at.afterRecord, at.pageSize)
	if err != nil {
		return err
	}
	next, err := s.compare(ctx, records, at.pageSize, &found)
	if err != nil {
		return err
	}
	at.afterRecord = next

	ids, err := s.Platform.IDs(ctx, at.afterRow, at.pageSize)
	if err != nil {
		return err
	}
	page := store.RowPage{After: at.afterRow, IDs: ids, Last: len(ids) < at.pageSize}
	at.afterRow = ""
	if !page.Last {
		at.afterRow = ids[len(ids)-1]
	}
	// Ids are random, so a page is a fair sample by which to judge a loss.
	rows := max(len(ids), len(found.compared)-len(found.withoutRow))
	return errors.Join(found.failures, s.deleteWithoutRow(ctx, found.withoutRow, rows), s.startUnannounced(ctx, page))
}

// compare applies the edited rows of a page of records, and notes the missing ones.
// It returns the id after which the next page begins, or "" if this was the last.
func (s *Service) compare(
	ctx context.Context, records []store.Follower, pageSize int, found *comparison,
) (after string, err error) {
	if len(records) == pageSize {
		after = records[pageSize-1].ID
	}
	records = slices.DeleteFunc(records, func(f store.Follower) bool { return found.compared[f.ID] })
	ids := make([]string, len(records))
	for n, f := range records {
		ids[n] = f.ID
	}
	// The rows are read second: a record that was made after them would seem to have lost its own.
	rows, err := s.Platform.RowsOf(ctx, ids)
	if err != nil {
		return "", err
	}
	byID := make(map[string]*platform.Row, len(rows))
	for _, row := range rows {
		byID[row.ID] = row
	}
	for _, f := range records {
		row := byID[f.ID]
		found.compared[f.ID] = true
		if row == nil {
			found.withoutRow = append(found.withoutRow, f)
		} else if isBehindRow(&instance.Instance{RowDigest: f.RowDigest, Stopped: f.Stopped}, row) {
			found.failures = errors.Join(found.failures, s.applyRow(ctx, f.ID))
		}
	}
	return after, nil
}

// isBehindRow reports whether an instance's row has been edited. A stopped instance reads it at its next start.
func isBehindRow(i *instance.Instance, row *platform.Row) bool {
	if i == nil || row == nil || i.RowDigest == "" || i.Stopped {
		return false
	}
	_, digest, _ := row.Request() // A row that cannot run has no digest.
	return digest != i.RowDigest
}

// applyRow applies an edited row. One that can no longer run stops the instance, and the next call is told why.
func (s *Service) applyRow(ctx context.Context, id string) error {
	_, err := s.Store.WithLock(ctx, id, func(ctx context.Context, record store.Record) error {
		i, row, err := readRecordAndRow(ctx, record)
		if err != nil || !isBehindRow(i, row) {
			return err
		}
		request, digest, err := row.Request()
		if err == nil {
			err = s.Allowed.Check(request.Spec)
		}
		if err == nil && request.WorkspaceID != i.WorkspaceID {
			err = store.ErrOtherWorkspace
		}
		next := *i
		if err == nil {
			next.Name, next.Spec, next.RowDigest = request.Name, request.Replacing(i.Spec), digest
			if err = s.checkNewFields(ctx, i, &next); err != nil && !errors.Is(err, volume.ErrRefused) {
				return err // The next sync tries again.
			}
		}
		if err == nil {
			return record.Save(ctx, &next)
		}
		s.Log.Warn("stopping an instance whose row cannot run as it stands", "instance", id, "error", err)
		i.Stopped = true
		return record.Save(ctx, i)
	})
	return err
}

// deleteWithoutRow deletes instances whose rows are gone. The Python API stops one before it
// deletes it, so the loss of many that still run suggests that the table was emptied by mistake.
func (s *Service) deleteWithoutRow(ctx context.Context, lost []store.Follower, rows int) (failures error) {
	running := 0
	for _, i := range lost {
		if !i.Stopped {
			running++
		}
	}
	trusted := instance.PlausibleLoss(running, rows)
	if running > 0 && !trusted {
		s.Log.Warn("keeping instances whose rows are gone, since the table may have been emptied; "+
			"if it is right, DELETE /instances/{id}", "without_row", running, "rows", rows)
	}
	for _, listed := range lost {
		if !listed.Stopped && !trusted {
			continue
		}
		_, err := s.Store.WithLock(ctx, listed.ID, func(ctx context.Context, record store.Record) error {
			i, row, err := readRecordAndRow(ctx, record)
			if err != nil || row != nil || i == nil || i.Generation != listed.Generation {
				return err // The next sync judges whatever has changed since the listing.
			}
			return record.Delete(ctx)
		})
		failures = errors.Join(failures, err)
	}
	return failures
}

func (s *Service) startUnannounced(ctx context.Context, page store.RowPage) error {
	missed, err := s.Store.UnannouncedIn(ctx, page)
	for _, id := range missed {
		if _, err := s.Start(ctx, id); err != nil {
			s.Log.Warn("cannot start an instance whose event was missed; its first call will try again",
				"instance", id, "error", err)
		}
	}
	return err
}
