package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentarea/pilotlight/internal/logins"
	"github.com/agentarea/pilotlight/knative/image"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/packages"
	"github.com/agentarea/pilotlight/knative/spec"
)

// Patch changes what the patch names, and picks up a moved tag. What serves goes on until the new version is ready.
func (s *Service) Patch(ctx context.Context, id string, patch spec.Patch) (Outcome, error) {
	have, err := s.readForChange(ctx, id)
	if err != nil {
		return Outcome{}, err
	}
	next := *have
	if next.Spec, err = patch.Apply(have.Spec); err != nil {
		return Outcome{}, err
	}
	// This comes early so that no registry is asked about an image that may not run.
	if err := s.checkAllowed(ctx, id, next.Spec); err != nil {
		return Outcome{}, err
	}
	if patch.Name != "" {
		next.Name = patch.Name
	}
	if patch.Mode != "" && patch.Mode != have.Mode {
		next.Mode, next.DefaultIdleTimeout = patch.Mode, s.Settings.IdleTimeout
	}
	if patch.ChangesOnlyToolRules(have.Spec, next.Spec) && next.Name == have.Name && next.Mode == have.Mode {
		return s.changeToolRules(ctx, have, &next)
	}
	newest := patch.AsksForNewest(next.Spec)
	next.Version = instance.Version{Origin: instance.ByUpdate, Held: have.Version.Held && !newest}

	var notes []string
	switch {
	case next.Spec.Source() == spec.FromImage:
		if next.Version.Image, notes, err = s.imageFor(ctx, have, &next); err != nil {
			return Outcome{}, err
		}
	case newest && s.installsPackage(next.Spec):
		next.Refreshes++
	}
	same := len(changes(have, &next)) == 0 && next.Refreshes == have.Refreshes
	if same && !mayHaveMoved(have, &next) && have.Current().Phase != instance.Failed {
		return Outcome{Instance: have, Notes: notes}, nil
	}
	return s.propose(ctx, have, &next, notes)
}

// mayHaveMoved reports whether the tag is known now, and what runs is not: it was started while the registry was away.
func mayHaveMoved(have, next *instance.Instance) bool {
	return next.Version.Image != "" && have.PinnedImage() == "" && have.Current().Phase.Routable()
}

// imageFor returns the digest that next should run, or "" to leave its tag to the reconciler.
func (s *Service) imageFor(ctx context.Context, have, next *instance.Instance) (_ string, notes []string, _ error) {
	running := ""
	if next.Spec.Image == have.Spec.Image {
		running = have.PinnedImage()
	}
	if next.Version.Held && running != "" {
		return running, []string{"the image stays where a rollback put it; name it to pick up its tag again"}, nil
	}
	pullSecrets, err := logins.Read(ctx, s.Kube.CoreV1(), s.Owner.Installation, s.Settings.PullSecrets...)
	if err != nil && !errors.Is(err, logins.ErrMissing) { // The start reports one that is missing.
		return "", nil, err
	}
	switch pinned, err := s.Images.Pin(ctx, next.Spec.Image, pullSecrets); {
	case errors.Is(err, image.ErrNotFound) && running != "":
		return running, []string{fmt.Sprintf("the image stays as it is: %v", err)}, nil
	case errors.Is(err, image.ErrNotFound):
		return "", nil, spec.Problems{{Field: "image", Message: err.Error()}}
	case err != nil:
		return "", nil, err
	case pinned.Warning != "":
		return running, []string{"it is not known whether the tag has moved: " + pinned.Warning}, nil
	default:
		return pinned.Reference, nil, nil
	}
}

// installsPackage reports whether a spec runs a package that is installed once, and so can be out of date.
func (s *Service) installsPackage(workload spec.Spec) bool {
	if workload.Source() != spec.FromPackage || s.Settings.Packages.Repository == "" {
		return false
	}
	_, err := packages.Parse(workload)
	return err == nil
}
