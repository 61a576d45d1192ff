package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

// ConflictError refuses a change that the instance's state does not allow. Its text says what to do instead.
type ConflictError string

func (c ConflictError) Error() string { return string(c) }

// Outcome is what a safe change has recorded.
type Outcome struct {
	// Instance is as it was right afterwards.
	Instance *instance.Instance
	// Version is the number of the new version, or zero if none was needed.
	Version int
	Changes []spec.Change
	// Notes say where the result differs from what the caller may expect.
	Notes []string
}

// readForChange returns an instance that has no update under way.
func (s *Service) readForChange(ctx context.Context, id string) (*instance.Instance, error) {
	have, err := s.Store.Get(ctx, id)
	if err == nil && have.Update != nil {
		return nil, updateUnderWay(have)
	}
	return have, err
}

func updateUnderWay(i *instance.Instance) error {
	return ConflictError(fmt.Sprintf("version %d is still starting; wait for it, or roll back to cancel it",
		i.Update.Version.Number))
}

// propose checks next, a changed copy of have, and records it as a new version. The checks ask registries and
// the cluster, so they come before the lock, under which it is enough to see that have still holds.
func (s *Service) propose(ctx context.Context, have, next *instance.Instance, notes []string) (Outcome, error) {
	if err := s.checkProposal(ctx, have, next); err != nil {
		return Outcome{}, err
	}
	recorded, err := s.Store.WithLock(ctx, have.ID, func(ctx context.Context, record store.Record) error {
		now, err := readUnchanged(ctx, record, have)
		if err != nil {
			return err
		}
		switch trial, err := needsTrial(ctx, record, now, next); {
		case err != nil:
			return err
		case trial:
			return record.BeginUpdate(ctx, now, next)
		}
		return record.ApplyUpdate(ctx, now, next)
	})
	if err != nil {
		return Outcome{}, err
	}
	proposed := recorded
	if recorded.Update != nil {
		proposed = recorded.Candidate()
	}
	if recorded.Stopped {
		notes = append(notes, "the instance is stopped, so the new version has not been tried")
	}
	if have.Status.Traffic != "" {
		notes = append(notes, "the new version takes the traffic that an admin has sent to chosen Revisions")
	}
	return Outcome{
		Instance: recorded, Version: proposed.Version.Number, Changes: changes(have, proposed), Notes: notes,
	}, nil
}

// readUnchanged reads an instance again under its lock, and fails if it has changed since have was read.
func readUnchanged(ctx context.Context, record store.Record, have *instance.Instance) (*instance.Instance, error) {
	now, err := record.Get(ctx)
	switch {
	case err != nil:
		return nil, err
	case now == nil:
		return nil, store.ErrNotFound
	case now.Update != nil:
		return nil, updateUnderWay(now)
	case now.Generation != have.Generation || !now.Spec.SameToolRules(have.Spec):
		return nil, ConflictError("another change came first; try again")
	}
	return now, nil
}

// changeToolRules gives have the rules of next. That makes no version, so there is nothing to try or to wait for.
func (s *Service) changeToolRules(ctx context.Context, have, next *instance.Instance) (Outcome, error) {
	if have.Spec.SameToolRules(next.Spec) {
		return Outcome{Instance: have}, nil
	}
	if err := s.checkNewFields(ctx, have, next); err != nil {
		return Outcome{}, err
	}
	recorded, err := s.Store.WithLock(ctx, have.ID, func(ctx context.Context, record store.Record) error {
		now, err := readUnchanged(ctx, record, have)
		if err != nil {
			return err
		}
		now.Spec = now.Spec.WithToolRulesOf(next.Spec)
		return record.Save(ctx, now)
	})
	return Outcome{Instance: recorded, Changes: spec.Changes(have.Spec, next.Spec)}, err
}

func (s *Service) checkProposal(ctx context.Context, have, next *instance.Instance) error {
	if err := s.mayRun(ctx, next.ID, next.Spec); err != nil {
		return err
	}
	if err := s.CheckUpgraded(ctx); err != nil {
		return err
	}
	// Only a secret that cannot be used is refused here. If the secrets' store is away, the trial reports that.
	_, err := s.Secrets.Read(ctx, next.ID, next.WorkspaceID, next.Spec.Secrets())
	if errors.Is(err, secrets.ErrUnusable) {
		return spec.Problems{{Field: "secrets", Message: instance.OneLine(err.Error())}}
	}
	if next.Spec.Volume == have.Spec.Volume {
		return nil
	}
	return s.checkVolume(ctx, next)
}

// needsTrial reports whether next must start beside have before it replaces it. That takes two workloads:
// one that has served, and a new one that can be seen to start.
// Fixes to an instance that does not start apply at once, so that they add up.
func needsTrial(ctx context.Context, record store.Record, have, next *instance.Instance) (bool, error) {
	phase := have.Current().Phase
	if have.Stopped || phase == instance.Failed || phase == instance.Remote || next.Spec.Source() == spec.FromRemote {
		return false, nil
	}
	history, err := record.History(ctx, have)
	present, _ := find(history, have.Version.Number)
	return present.Served || phase.Routable(), err
}

func changes(before, after *instance.Instance) []spec.Change {
	all := after.Snapshot().ChangesSince(before.Snapshot())
	if before.Mode != after.Mode {
		from, to := string(before.Mode), string(after.Mode)
		all = append(all, spec.Change{Setting: "mode", Action: spec.Changed, From: from, To: to})
	}
	if before.Name != after.Name {
		all = append(all, spec.Change{Setting: "name", Action: spec.Changed, From: before.Name, To: after.Name})
	}
	return all
}

func find(history []instance.Snapshot, number int) (_ instance.Snapshot, found bool) {
	at := slices.IndexFunc(history, func(s instance.Snapshot) bool { return s.Number == number })
	if at < 0 {
		return instance.Snapshot{}, false
	}
	return history[at], true
}

// AwaitVersion waits until a version is no longer starting, or until the timeout, which is no error.
// It returns the instance and that version as they then are.
func (s *Service) AwaitVersion(
	ctx context.Context, id string, number int, timeout time.Duration,
) (i *instance.Instance, version instance.Snapshot, err error) {
	err = await(ctx, timeout, func(ctx context.Context) (done bool, err error) {
		if i, err = s.Store.Get(ctx, id); err != nil {
			return false, err
		}
		history, err := s.Store.History(ctx, i)
		version, _ = find(history, number)
		return i.StateOf(version) != instance.VersionStarting, err
	})
	if errors.Is(err, ErrSlow) {
		err = nil
	}
	return i, version, err
}
