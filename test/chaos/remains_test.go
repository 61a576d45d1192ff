//go:build e2e

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/agentarea/pilotlight/test/chaos/history"
	"github.com/agentarea/pilotlight/test/chaos/schedule"
	"github.com/agentarea/pilotlight/test/harness"
	"github.com/agentarea/pilotlight/test/s3test"
)

// leakTimeout is how long what was deleted may take to go.
const leakTimeout = 90 * time.Second

// readBack records what has become of every write. Files are read from S3, by code that is not the manager's.
func (r *run) readBack() {
	r.logf("read back")
	var list struct{ Instances []harness.View }
	answer, err := r.api(r.t.Context(), http.MethodGet, "/instances", nil)
	harness.Must(r.t, err)
	harness.Must(r.t, json.Unmarshal(answer, &list))

	ctx, cancel := context.WithTimeout(r.t.Context(), harness.Patience)
	defer cancel()
	var wakes errgroup.Group
	wakes.SetLimit(4)
	for _, i := range r.instances {
		n := slices.IndexFunc(list.Instances, func(view harness.View) bool { return view.ID == i.id })
		if n < 0 {
			continue
		}
		wakes.Go(func() error {
			// A record counts only if its server runs what it says.
			i.name = list.Instances[n].Name
			found := i.name
			if i.hasPods() {
				if err := retry(ctx, func() error { return r.serves(ctx, i) }); err != nil {
					found += ", which does not serve: " + err.Error()
				}
			}
			r.record(func(h *history.History) { h.Instances.Found[i.id] = found })
			return nil
		})
	}
	harness.Must(r.t, wakes.Wait())

	for _, k := range r.tasks {
		// A deletion that was acknowledged is not repeated, which would hide what it left.
		if !k.deleted {
			harness.Must(r.t, r.deleteTask(r.t.Context(), k))
		}
		for path, content := range k.Python().Stored() {
			r.record(func(h *history.History) { h.Files.Found[k.ID+"/"+path] = s3test.Digest(content) })
		}
	}
}

// removeInstances records what the instances and tasks leave, before the deletion of their workspaces would sweep it up.
func (r *run) removeInstances() {
	r.logf("delete the instances")
	for _, i := range r.instances {
		if !i.deleted {
			_, err := r.api(r.t.Context(), http.MethodDelete, i.path(), nil)
			harness.Must(r.t, err)
		}
	}
	poolMax := r.values().Sandboxes.Pool.Max
	r.awaitNone(func() []string { return slices.Concat(r.leftInDatabase(), r.leftInCluster(poolMax)) })
}

// removeWorkspaces records what never finishes going. It takes the 30 s for which Knative drains a pod.
func (r *run) removeWorkspaces() {
	r.logf("delete the workspaces")
	harness.Must(r.t, r.deleteWorkspaces())
	r.awaitNone(r.leftOfWorkspaces)
}

func (r *run) awaitNone(find func() []string) {
	ctx, cancel := context.WithTimeout(r.t.Context(), leakTimeout)
	defer cancel()
	var left []string
	_ = retry(ctx, func() error { // What is left says the same.
		left = find()
		return asError(left)
	})
	r.record(func(h *history.History) { h.Leaks = append(h.Leaks, left...) })
}

func asError(left []string) error {
	if len(left) == 0 {
		return nil
	}
	return errors.New("there remain " + strings.Join(left, ", "))
}

// leftInDatabase leaves out the tables whose rows go with these by a foreign key.
func (r *run) leftInDatabase() []string {
	rows := r.stack.SQL(r.t, `SELECT coalesce(string_agg(row, ','), '') FROM (
		SELECT 'instance ' || id FROM pilotlight.instances WHERE workspace_id = ANY ($1)
		UNION ALL SELECT 'lease of ' || task_id FROM pilotlight.leases WHERE workspace_id = ANY ($1)
		UNION ALL SELECT 'open execution ' || id FROM pilotlight.executions WHERE workspace_id = ANY ($1) AND completed_at IS NULL
		UNION ALL SELECT 'lock ' || name FROM pilotlight.locks WHERE split_part(name, '/', 1) = ANY ($1)
		UNION ALL SELECT 'dead manager ' || id FROM pilotlight.replicas WHERE expires_at < now()
	) AS leftovers (row)`, allWorkspaces)
	return strings.FieldsFunc(rows.(string), func(c rune) bool { return c == ',' })
}

// leftInCluster passes over what is being deleted, which leftOfWorkspaces does not.
func (r *run) leftInCluster(poolMax int) []string {
	core, apps, serving := r.stack.Kube.CoreV1().RESTClient(), r.stack.Kube.AppsV1().RESTClient(), r.stack.Serving.ServingV1().RESTClient()
	left := r.names(core, "pods", r.candidates(schedule.Sandbox), false)
	for _, workspace := range allWorkspaces {
		all := selection{namespace: namespaceOf(workspace)}
		left = slices.Concat(left,
			r.names(serving, "services", all, false), r.names(serving, "revisions", all, false), r.names(apps, "deployments", all, false),
			r.names(core, "pods", all, false), r.names(core, "services", all, false), r.names(core, "secrets", all, false))
	}
	if warm := r.names(core, "pods", warmPods, false); len(warm) > poolMax {
		left = append(left, fmt.Sprintf("%d warm pods in a pool of at most %d", len(warm), poolMax))
	}
	return left
}

func (r *run) leftOfWorkspaces() []string {
	core := r.stack.Kube.CoreV1().RESTClient()
	ours := selection{labels: fmt.Sprintf("%s in (%s)", corev1.LabelMetadataName, strings.Join(allNamespaces(), ","))}
	return slices.Concat(r.names(core, "namespaces", ours, true), r.names(core, "pods", r.candidates(schedule.Sandbox), true))
}

func (r *run) names(from cache.Getter, resource string, s selection, evenDeleted bool) (names []string) {
	request := from.Get().Resource(resource).NamespaceIfScoped(s.namespace, s.namespace != "").Param("labelSelector", s.labels)
	answer, err := request.DoRaw(context.Background()) // A cleanup asks too, and the client has a timeout.
	harness.Must(r.t, err)
	var list metav1.PartialObjectMetadataList
	harness.Must(r.t, json.Unmarshal(answer, &list))
	for _, item := range list.Items {
		if evenDeleted || item.DeletionTimestamp == nil {
			names = append(names, resource+"/"+item.Name)
		}
	}
	return names
}

func (r *run) deleteWorkspaces() error {
	var deletions errgroup.Group
	for _, workspace := range allWorkspaces {
		deletions.Go(func() error { return r.deleteWorkspace(workspace) })
	}
	return deletions.Wait()
}

func (r *run) deleteWorkspace(workspace string) error {
	// It is a cleanup too, which runs when the test's context has ended.
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	path := "/workspaces/" + workspace
	if workspace == crowdedWorkspace {
		path += "?purge=true" // It has a volume.
	}
	_, err := r.api(ctx, http.MethodDelete, path, nil)
	return err
}
