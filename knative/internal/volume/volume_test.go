package volume

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/test/ensure"
)

var must = ensure.NoError

const gibibyte = 1 << 30

var owner = labels.Owner{Installation: "pl"}

// newClaims has a quota of three volumes and 10Gi, on a cluster with the classes "elastic" and "fixed".
func newClaims(class string) *Claims {
	kube := fake.NewClientset(
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "elastic"}, AllowVolumeExpansion: new(true)},
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "fixed"}},
	)
	return New(kube, owner, config.Volumes{
		StorageClass: class, DefaultBytes: gibibyte, WorkspaceBytes: 10 * gibibyte, WorkspaceCount: 3,
	})
}

func asking(workspaceID, id string, gibibytes int64) *instance.Instance {
	return &instance.Instance{
		ID: id, Name: "The " + id, WorkspaceID: workspaceID, Namespace: owner.WorkspaceNamespace(workspaceID),
		Spec: spec.Spec{Volume: spec.Volume{Path: "/data", SizeBytes: gibibytes * gibibyte}},
	}
}

// editClaim changes an instance's claim, as the cluster or an admin would.
func editClaim(t *testing.T, c *Claims, i *instance.Instance, change func(*corev1.PersistentVolumeClaim)) {
	t.Helper()
	claims := c.kube.CoreV1().PersistentVolumeClaims(i.Namespace)
	claim, err := claims.Get(t.Context(), claimName(i.ID), metav1.GetOptions{})
	must(t, err)
	change(claim)
	_, err = claims.Update(t.Context(), claim, metav1.UpdateOptions{})
	must(t, err)
}

func provision(t *testing.T, c *Claims, i *instance.Instance) {
	t.Helper()
	must(t, c.Ensure(t.Context(), i))
	editClaim(t, c, i, func(claim *corev1.PersistentVolumeClaim) { claim.Status.Phase = corev1.ClaimBound })
}

func expectVolumes(t *testing.T, c *Claims, workspaceID, want string) {
	t.Helper()
	volumes, err := c.List(t.Context(), workspaceID)
	must(t, err)
	var got []string
	for _, v := range volumes {
		got = append(got, fmt.Sprintf("%s/%s %s %s", v.WorkspaceID, v.InstanceID, amount(v.SizeBytes), v.Phase))
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("the volumes are %q, want %q", got, want)
	}
}

func expectRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" && err == nil {
		return
	}
	if want == "" || !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want the refusal %q", err, want)
	}
}

func TestAClaimIsMadeOnceForOnePodAndWithNoOwner(t *testing.T) {
	c, i := newClaims("fixed"), asking("Ünï/code", "notes", 0)
	must(t, c.Ensure(t.Context(), i))
	expectVolumes(t, c, i.WorkspaceID, "Ünï/code/notes 1Gi pending")
	expectVolumes(t, c, "other", "")
	editClaim(t, c, i, func(claim *corev1.PersistentVolumeClaim) {
		if fmt.Sprint(claim.Spec.AccessModes) != "[ReadWriteOncePod]" || len(claim.OwnerReferences) > 0 {
			t.Errorf("the claim has the access modes %v and the owners %v", claim.Spec.AccessModes, claim.OwnerReferences)
		}
	})

	// New settings are for new volumes only.
	c.settings = config.Volumes{StorageClass: "absent", DefaultBytes: 5 * gibibyte}
	kube := c.kube.(*fake.Clientset)
	kube.ClearActions()
	must(t, c.Ensure(t.Context(), i))
	if actions := kube.Actions(); len(actions) != 1 || actions[0].GetVerb() != "get" {
		t.Errorf("a second reconcile made the requests %v, want one read", actions)
	}
}

func TestCheckAndEnsureRefuseTheSame(t *testing.T) {
	for name, test := range map[string]struct {
		class   string
		ask     *instance.Instance
		refusal string
	}{
		"the rest of the quota":        {"fixed", asking("w", "new", 4), ""},
		"more than the rest":           {"fixed", asking("w", "new", 5), "uses 6Gi of its quota of 10Gi"},
		"more than any quota":          {"fixed", asking("other", "new", 11), "11Gi is more than a workspace's quota"},
		"another workspace's quota":    {"fixed", asking("other", "new", 10), ""},
		"the same size":                {"fixed", asking("w", "a", 2), ""},
		"growth":                       {"elastic", asking("w", "a", 6), ""},
		"growth beyond the quota":      {"elastic", asking("w", "a", 7), "uses 4Gi of its quota"},
		"growth that the class denies": {"fixed", asking("w", "a", 3), `"fixed" does not let it grow`},
		"growth before it has a disk":  {"elastic", asking("w", "pending", 5), "no disk yet"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClaims(test.class)
			provision(t, c, asking("w", "a", 2))
			must(t, c.Ensure(t.Context(), asking("w", "pending", 4)))
			expectRefusal(t, c.Check(t.Context(), test.ask), test.refusal)
			expectRefusal(t, c.Ensure(t.Context(), test.ask), test.refusal)
		})
	}
}

func TestAVolumeNeedsAClass(t *testing.T) {
	i := asking("w", "a", 0)
	expectRefusal(t, newClaims("absent").Ensure(t.Context(), i), `no StorageClass "absent"`)

	c := newClaims("")
	expectRefusal(t, c.Ensure(t.Context(), i), "no default StorageClass")
	_, err := c.kube.StorageV1().StorageClasses().Create(t.Context(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{defaultClassAnnotation: "true"}},
	}, metav1.CreateOptions{})
	must(t, err)
	must(t, c.Ensure(t.Context(), i))
}

func TestAVolumeGrowsAndNeverShrinks(t *testing.T) {
	c := newClaims("elastic")
	provision(t, c, asking("w", "a", 2))
	must(t, c.Ensure(t.Context(), asking("w", "a", 3)))
	expectRefusal(t, c.Check(t.Context(), asking("w", "a", 2)), "has 3Gi and cannot shrink")
	// The old version must start again after an update that grew the volume and then failed.
	must(t, c.Ensure(t.Context(), asking("w", "a", 2)))
	expectVolumes(t, c, "", "w/a 3Gi bound")
}

func TestInstancesThatStartTogetherShareTheQuota(t *testing.T) {
	c, errs := newClaims("fixed"), make([]error, 16)
	var starts sync.WaitGroup
	for n := range errs {
		starts.Go(func() { errs[n] = c.Ensure(t.Context(), asking("w", fmt.Sprint("i", n), 0)) })
	}
	starts.Wait()
	volumes, err := c.List(t.Context(), "w")
	must(t, err)
	if len(volumes) != 3 {
		t.Errorf("%d volumes were made, want 3", len(volumes))
	}
	expectRefusal(t, errors.Join(errs...), "has 3, and its quota is 3")
}

func TestAPurgedVolumeFreesItsQuotaAndIsNotMountedAgain(t *testing.T) {
	c, i := newClaims("fixed"), asking("w", "a", 10)
	provision(t, c, i)
	editClaim(t, c, i, func(claim *corev1.PersistentVolumeClaim) { claim.DeletionTimestamp = new(metav1.Now()) })
	expectVolumes(t, c, "w", "w/a 10Gi deleting")
	must(t, c.Check(t.Context(), asking("w", "b", 10)))
	must(t, c.Check(t.Context(), asking("w", "a", 1)))
	if err := c.Ensure(t.Context(), i); err == nil || errors.Is(err, ErrRefused) {
		t.Errorf("got the error %v, want one that passes", err)
	}
}

func TestAnAdminsClaimIsTakenUpOnlyIfItIsForOnePod(t *testing.T) {
	c, i := newClaims("fixed"), asking("w", "a", 0)
	provision(t, c, i)
	editClaim(t, c, i, func(claim *corev1.PersistentVolumeClaim) { claim.Labels, claim.Annotations = nil, nil })
	must(t, c.Ensure(t.Context(), i))
	expectVolumes(t, c, "", "w/a 1Gi bound")

	editClaim(t, c, i, func(claim *corev1.PersistentVolumeClaim) { claim.Spec.AccessModes[0] = corev1.ReadWriteOnce })
	expectRefusal(t, c.Ensure(t.Context(), i), "would admit a second writer")
}
