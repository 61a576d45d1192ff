package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/logins"
	"github.com/agentarea/pilotlight/knative/image"
	"github.com/agentarea/pilotlight/knative/internal/volume"
	"github.com/agentarea/pilotlight/knative/packages"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

const (
	dryRunTimeout = 25 * time.Second
	// largeImage is the size from which a pull slows the first wake on a node noticeably.
	largeImage = 1 << 30
)

// Verdict is all that a dry run found.
type Verdict struct {
	// Errors would keep the instance from starting; warnings might.
	Errors, Warnings []string
	// ImageExists is whether the registry gave the image's manifest, and CanPull whether a node can run it.
	ImageExists, CanPull bool
	// ImageBytes is the compressed size, or zero if it is not known.
	ImageBytes int64
}

func (v *Verdict) fail(err error) {
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		for _, problem := range problems {
			v.Errors = append(v.Errors, spec.Problems{problem}.Error())
		}
	} else if err != nil {
		v.Errors = append(v.Errors, strings.Split(err.Error(), "\n")...)
	}
}

func (v *Verdict) warn(format string, args ...any) {
	v.Warnings = append(v.Warnings, fmt.Sprintf(format, args...))
}

// DryRun makes every check that a create would, and those of the start that can be
// made beforehand. It changes nothing. Its error is for a check that could not be made.
func (s *Service) DryRun(ctx context.Context, draft spec.Draft) (Verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, dryRunTimeout)
	defer cancel()
	v := Verdict{Errors: []string{}, Warnings: []string{}}
	v.fail(draft.Problems)
	v.fail(s.checkAllowed(ctx, draft.ID, draft.Spec))
	if err := s.checkNames(ctx, &v, draft.Create); err != nil {
		return v, err
	}
	if draft.WorkspaceID != "" {
		if _, err := s.Secrets.Read(ctx, draft.ID, draft.WorkspaceID, draft.Spec.Secrets()); errors.Is(err, secrets.ErrUnusable) {
			v.fail(err)
		} else if err != nil {
			v.warn("the secrets could not be checked: their store does not answer")
		}
	}
	if draft.Spec.Source() == spec.FromRemote {
		return v, nil
	}
	v.fail(s.checkIsolation(draft.Spec))
	if draft.WorkspaceID != "" {
		if err := s.checkVolume(ctx, s.newInstance(draft.Create)); errors.Is(err, volume.ErrRefused) {
			v.fail(err)
		} else if err != nil {
			return v, err
		}
	}
	if err := s.Store.HasRoomIn(ctx, draft.WorkspaceID, draft.ID, s.Settings.MaxPods); errors.Is(err, store.ErrFull) {
		v.fail(err)
	} else if err != nil {
		return v, err
	}
	nodes, err := s.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return v, fmt.Errorf("list the nodes: %w", err)
	}
	checkResources(&v, draft.Spec.Resources, nodes.Items)
	if draft.Spec.Source() == spec.FromPackage {
		v.ImageExists, v.CanPull = true, true // It runs the bridge's image, which the admin chose.
		if _, err := packages.Parse(draft.Spec); err != nil && !errors.Is(err, packages.ErrNoPackage) && s.Settings.Packages.Repository != "" {
			v.warn("the package would be downloaded at every wake: %v", err)
		}
	} else if draft.Spec.Image != "" && !s.hidesImage(ctx, draft.Spec.Image) {
		s.checkImage(ctx, &v, draft.Spec.Image, nodes.Items)
	}
	return v, nil
}

func (s *Service) checkNames(ctx context.Context, v *Verdict, request spec.Create) error {
	have, err := s.Store.Get(ctx, request.ID)
	switch {
	case errors.Is(err, store.ErrNotFound):
	case err != nil:
		return err
	case request.WorkspaceID != "" && have.WorkspaceID != request.WorkspaceID:
		v.fail(fmt.Errorf("instance_id: %w", store.ErrOtherWorkspace))
	default:
		v.warn("instance_id: this instance exists already, and a create would update it")
	}
	neighbours, err := s.Store.InWorkspace(ctx, request.WorkspaceID)
	for _, other := range neighbours {
		if other.Deleted || other.ID == request.ID {
			continue
		}
		if other.Name == request.Name {
			v.warn("name: instance %s has it too; both would work", other.ID)
		}
		if other.ServiceName == request.ServiceName {
			v.warn("service_name: instance %s has it too, and /containers/{service} would answer for that one",
				other.ID)
		}
	}
	return err
}

// checkResources only warns, since a cluster autoscaler may add a larger node.
func checkResources(v *Verdict, asked spec.Resources, nodes []corev1.Node) {
	cpu := max(asked.Requests.MilliCPU, asked.Limits.MilliCPU)
	memory := max(asked.Requests.MemoryBytes, asked.Limits.MemoryBytes)
	if !slices.ContainsFunc(nodes, func(n corev1.Node) bool {
		return n.Status.Allocatable.Cpu().MilliValue() >= cpu && n.Status.Allocatable.Memory().Value() >= memory
	}) {
		v.warn("resources: no node has that much CPU and memory")
	}
}

func (s *Service) checkImage(ctx context.Context, v *Verdict, reference string, nodes []corev1.Node) {
	pullSecrets, err := logins.Read(ctx, s.Kube.CoreV1(), s.Owner.Installation, s.Settings.PullSecrets...)
	v.fail(err)
	var platforms []string
	for _, node := range nodes {
		platforms = append(platforms, node.Status.NodeInfo.OperatingSystem+"/"+node.Status.NodeInfo.Architecture)
	}
	slices.Sort(platforms)
	platforms = slices.Compact(platforms)

	facts, err := s.Images.Inspect(ctx, reference, pullSecrets, platforms)
	v.ImageExists, v.CanPull, v.ImageBytes = err == nil, facts.Fits, facts.Size
	switch {
	case errors.Is(err, image.ErrNotFound):
		v.fail(err)
	case err != nil:
		v.warn("%v; the nodes may still be able to pull it", err)
	case !facts.Fits:
		v.fail(fmt.Errorf("image %q is built for %q, and the nodes are %q", reference, facts.Platforms, platforms))
	case facts.Size > largeImage:
		v.warn("image %q is over 1 GiB, which slows its first start on each node", reference)
	}
}
