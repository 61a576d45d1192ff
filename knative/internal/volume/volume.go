// Package volume makes, grows, lists and deletes instances' PersistentVolumeClaims. The claims are their own
// record: no table lists them, so they outlive an instance's row and even the database. Mounting one is left to
// the webhook, and keeping it to one pod to Kubernetes.
package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/webhook/isolation"
)

const requestTimeout = 10 * time.Second

var (
	// ErrRefused wraps a reason that will last until someone changes the request, the quota or the cluster.
	ErrRefused = errors.New("volume")
	// ErrNotFound means that the workspace has no volume of that instance.
	ErrNotFound = errors.New("no such volume")
)

// Claims is one installation's volumes.
type Claims struct {
	kube     kubernetes.Interface
	owner    labels.Owner
	settings config.Volumes
	// writing is held from the count of a workspace's claims until the write. Only the leader writes,
	// so two instances cannot both take the last of a quota.
	writing sync.Mutex
}

// New returns an installation's volumes.
func New(kube kubernetes.Interface, owner labels.Owner, settings config.Volumes) *Claims {
	return &Claims{kube: kube, owner: owner, settings: settings}
}

// Phase is the state of a volume's disk: its claim's phase in lower case, or Deleting.
type Phase string

// Deleting is the phase of a purged volume, until its last pod has ended.
const Deleting Phase = "deleting"

// Volume describes one claim.
type Volume struct {
	WorkspaceID  string    `json:"workspace_id"`
	InstanceID   string    `json:"instance_id"`
	InstanceName string    `json:"instance_name"`
	SizeBytes    int64     `json:"size_bytes"`
	Phase        Phase     `json:"phase"`
	StorageClass string    `json:"storage_class"`
	Namespace    string    `json:"namespace"`
	Claim        string    `json:"claim"`
	CreatedAt    time.Time `json:"created_at"`
	// LeftBehind means that no instance's spec has this volume. It is for the caller of List to set.
	LeftBehind bool `json:"left_behind"`
}

// List returns a workspace's volumes, or with no workspace all, oldest first.
func (c *Claims) List(ctx context.Context, workspaceID string) ([]Volume, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	namespace := metav1.NamespaceAll
	if workspaceID != "" {
		namespace = c.owner.WorkspaceNamespace(workspaceID)
	}
	claims, err := c.list(ctx, namespace)
	if err != nil {
		return nil, err
	}
	volumes := make([]Volume, len(claims))
	for n := range claims {
		volumes[n] = describe(&claims[n])
	}
	slices.SortStableFunc(volumes, func(a, b Volume) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return volumes, nil
}

// Delete erases a volume. Kubernetes waits with that until no pod uses it.
func (c *Claims) Delete(ctx context.Context, workspaceID, instanceID string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// A list needs no right in the namespace itself, which the manager lacks where it has made nothing.
	claims, err := c.list(ctx, c.owner.WorkspaceNamespace(workspaceID))
	if err != nil {
		return err
	}
	claim := find(claims, claimName(instanceID))
	if claim == nil {
		return ErrNotFound
	}
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(claim.UID))}
	err = c.kube.CoreV1().PersistentVolumeClaims(claim.Namespace).Delete(ctx, claim.Name, options)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the claim %s/%s: %w", claim.Namespace, claim.Name, err)
	}
	return nil
}

func (c *Claims) list(ctx context.Context, namespace string) ([]corev1.PersistentVolumeClaim, error) {
	ours := metav1.ListOptions{LabelSelector: c.owner.Selector() + "," + labels.InstanceID}
	claims, err := c.kube.CoreV1().PersistentVolumeClaims(namespace).List(ctx, ours)
	if err != nil {
		return nil, fmt.Errorf("list the volumes: %w", err)
	}
	return claims.Items, nil
}

func find(claims []corev1.PersistentVolumeClaim, name string) *corev1.PersistentVolumeClaim {
	n := slices.IndexFunc(claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == name })
	if n < 0 {
		return nil
	}
	return &claims[n]
}

func claimName(instanceID string) string { return isolation.ClaimName(labels.Value(instanceID)) }

func sizeOf(claim *corev1.PersistentVolumeClaim) int64 {
	return claim.Spec.Resources.Requests.Storage().Value()
}

func describe(claim *corev1.PersistentVolumeClaim) Volume {
	v := Volume{
		WorkspaceID:  claim.Annotations[labels.WorkspaceID],
		InstanceID:   claim.Annotations[labels.InstanceID],
		InstanceName: claim.Annotations[nameAnnotation],
		SizeBytes:    sizeOf(claim),
		Phase:        Phase(strings.ToLower(string(cmp.Or(claim.Status.Phase, corev1.ClaimPending)))),
		StorageClass: classOf(claim),
		Namespace:    claim.Namespace,
		Claim:        claim.Name,
		CreatedAt:    claim.CreationTimestamp.UTC(),
	}
	if claim.DeletionTimestamp != nil {
		v.Phase = Deleting
	}
	return v
}

// InstanceIDs returns the ids of the instances that the volumes were made for. It is never nil.
func InstanceIDs(volumes []Volume) []string {
	ids := make([]string, len(volumes))
	for n, v := range volumes {
		ids[n] = v.InstanceID
	}
	return ids
}
