package lifecycle

import (
	"context"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// Restart replaces an instance's pod with another of the same image or package, as safely as an update does.
func (s *Service) Restart(ctx context.Context, id string) (Outcome, error) {
	have, err := s.readForChange(ctx, id)
	switch {
	case err != nil:
		return Outcome{}, err
	case have.Spec.Source() == spec.FromRemote:
		return Outcome{}, ConflictError("a url instance runs nothing that could be restarted")
	case have.Stopped:
		return Outcome{}, ConflictError("the instance is stopped; start it")
	}
	next := *have
	next.Version = instance.Version{Origin: instance.ByRestart, Image: have.PinnedImage(), Held: have.Version.Held}
	return s.propose(ctx, have, &next, nil)
}
