//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/test/harness"
	"github.com/agentarea/pilotlight/webhook/isolation"
)

// createWithVolume gives an instance a volume at /data, in a workspace of its own that is purged when the test ends.
func createWithVolume(t *testing.T, spec object) *harness.Instance {
	t.Helper()
	workspace := "volume-" + uuid.NewString()
	t.Cleanup(func() { stack.Purge(t, workspace) })
	request := harness.CreateRequest(t, spec.With(object{"volume": object{"path": "/data"}}))
	return stack.CreateFrom(t, request.With(object{"workspace_id": workspace}))
}

// memoryServer is the example of docs/tutorial-team.md.
var memoryServer = object{
	"type": "command", "command": "npx -y @modelcontextprotocol/server-memory",
	"environment": object{"MEMORY_FILE_PATH": "/data/memory.jsonl"},
}

const rememberedFact = "keeps its files"

func rememberFact(i *harness.Instance) {
	entity := object{"name": "Pilotlight", "entityType": "project", "observations": []string{rememberedFact}}
	i.Call("create_entities", object{"entities": []object{entity}})
}

func expectFact(t *testing.T, i *harness.Instance, after string) {
	t.Helper()
	contains(t, "the graph after "+after, i.Call("read_graph", object{}), rememberedFact)
}

// awaitOtherPod waits until a pod other than old is the instance's only one, and is ready.
func awaitOtherPod(t *testing.T, i *harness.Instance, old *corev1.Pod) (next *corev1.Pod) {
	t.Helper()
	eventually(t, "a pod in the place of "+old.Name, func() error {
		pods := i.Pods()
		if len(pods) != 1 || pods[0].UID == old.UID {
			return fmt.Errorf("there are %d pods, or still the old one", len(pods))
		}
		next = &pods[0]
		for _, condition := range next.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
				return nil
			}
		}
		return fmt.Errorf("%s is not ready: %v", next.Name, next.Status.Conditions)
	})
	return next
}

// TestAdminEditsAndRecordedModesOutliveEverything adds a helm upgrade to these.
func TestTheMemoryServerKeepsItsGraphUntilItIsPurged(t *testing.T) {
	t.Parallel()
	i := createWithVolume(t, memoryServer.With(drowsy))
	o, workspace := withVariables(t), "--workspace="+i.WorkspaceID
	rememberFact(i)

	i.AwaitSleep()
	expectFact(t, i, "a sleep")

	i.Put(object{"mode": "always-on", "environment": object{"MEMORY_FILE_PATH": "/data/memory.jsonl", "V": "2"}})
	expectFact(t, i, "an update")

	old := &i.Pods()[0]
	stack.Kubectl(t, "delete", "pod", old.Name, "--namespace="+i.Namespace)
	i.AwaitEndpoints()
	expectFact(t, i, "a deleted pod")

	purge := "/volumes/" + i.ID + "?workspace_id=" + i.WorkspaceID
	stack.API(t, http.MethodDelete, purge, nil).Expect(t, http.StatusConflict)
	deleted := stack.API(t, http.MethodDelete, "/workspaces/"+i.WorkspaceID, nil).Expect(t, http.StatusOK)
	contains(t, "the answer to a workspace's deletion", deleted.Body, "?purge=true")
	contains(t, "the volumes left behind", o.run("volume", "list", "--left-behind", workspace), i.ID)

	stack.CreateFrom(t, i.Request)
	expectFact(t, i, "its workspace was deleted, and it was made again")
	lacks(t, "the volumes left behind", o.run("volume", "list", "--left-behind", workspace), i.ID)

	claim := "persistentvolumeclaim/" + isolation.ClaimName(i.ID)
	disk := stack.Kubectl(t, "get", claim, "--namespace="+i.Namespace, "--output=jsonpath={.spec.volumeName}")
	stack.API(t, http.MethodDelete, i.Path(), nil).Expect(t, http.StatusOK)
	contains(t, "the purge", o.run("volume", "delete", i.Name, workspace), "purged")
	awaitGone(t, "persistentvolume", disk)
	stack.API(t, http.MethodDelete, purge, nil).Expect(t, http.StatusNotFound)
}

// The server is an HTTP image, so no bridge holds a lock for it.
func TestAVolumeHasOneWriterAndOneOwner(t *testing.T) {
	t.Parallel()
	const write = `touch /data/writers; while sleep 0.1; do echo "$HOSTNAME" >> /data/writers; done & true`
	i := createWithVolume(t, rootServer(t, write))
	i.Echo()
	pod := &i.Pods()[0]
	claim := isolation.ClaimName(i.ID)

	attestation, err := isolation.Verify(pod, publicKeys(t))
	must(t, err)
	equal(t, "the attested claim", attestation.Claim, claim)

	neighbour := parkedPod(t, i.Namespace)
	neighbour.Labels = map[string]string{labels.InstanceID: "neighbour"}
	neighbour.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
	}}}
	_, err = submitPod(neighbour, metav1.DryRunAll)
	expectDenied(t, "another instance's claim", err, "its own")

	tooLarge := stack.HTTPServer(t).With(object{"volume": object{"path": "/data", "size": "20Gi"}})
	request := harness.CreateRequest(t, tooLarge).With(object{"workspace_id": i.WorkspaceID})
	refused := stack.API(t, http.MethodPost, "/instances", request).Expect(t, http.StatusConflict)
	contains(t, "a volume beyond the quota", refused.Body, "uses 1Gi of its quota of 20Gi")

	// The scheduler holds back the first replacement. It no longer sees a pod that is deleted by force,
	// so the kubelet holds back the second.
	writers := []string{pod.Name}
	for _, force := range []string{"--force=false", "--force=true"} {
		awaitText(t, "the pod to write", func() string { return insidePod(t, pod, "tail -n 1 /data/writers") }, pod.Name)
		stack.Kubectl(t, "delete", "pod", pod.Name, "--namespace="+i.Namespace, "--wait=false", force)
		pod = awaitOtherPod(t, i, pod)
		writers = append(writers, pod.Name)
	}
	awaitText(t, "the pod to write", func() string { return insidePod(t, pod, "tail -n 1 /data/writers") }, pod.Name)
	equal(t, "the writers, in turn", insidePod(t, pod, "uniq /data/writers"), strings.Join(writers, "\n"))
	i.Echo()
}
