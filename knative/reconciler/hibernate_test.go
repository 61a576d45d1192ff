package reconciler

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"knative.dev/pkg/apis"
	"knative.dev/serving/pkg/apis/autoscaling"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

// serverless returns a world whose instance serves a spec, and may be hibernated.
func serverless(t *testing.T, s spec.Spec) *world {
	t.Parallel()
	w := newWorld(t)
	_, err := w.c.Store.Create(t.Context(), &instance.Instance{
		ID: id, Name: "Files", WorkspaceID: "team", Slug: slug, Namespace: namespace, Spec: s,
		Mode: spec.Serverless, DefaultIdleTimeout: startupTimeout,
	}, 1)
	must(t, err)
	w.settle()
	return w
}

// mark marks the instance, as if that had been long enough ago for the gateways to hear of it.
func (w *world) mark() (whyNot string) {
	w.withLock(func(ctx context.Context, r store.Record, have *instance.Instance) (err error) {
		whyNot, err = r.Hibernate(ctx, have)
		const age = `UPDATE pilotlight.instances SET hibernated_at = hibernated_at - interval '1 min'`
		return errors.Join(err, r.Transaction().Exec(ctx, age))
	})
	return whyNot
}

func (w *world) hibernate() {
	w.t.Helper()
	whyNot := w.mark()
	w.settle()
	secrets, err := w.kube.CoreV1().Secrets(namespace).List(w.t.Context(), metav1.ListOptions{})
	must(w.t, err)
	if i := w.instance(); i.Status.Phase != instance.Hibernated || w.service != nil || len(secrets.Items) > 0 {
		w.t.Fatalf("it is not hibernated (%s), or has objects: %+v", whyNot, i.Status)
	}
}

func (w *world) wake() {
	_, err := w.c.Store.Wake(w.t.Context(), id, 1)
	must(w.t, err)
}

func TestARestoreIsAWakeOfTheSameImageWithTheSameOverridesAndCatalog(t *testing.T) {
	w := serverless(t, withVolume(server("a")))
	w.edit(func(s *servingv1.Service) { s.Spec.Template.Annotations[autoscaling.TargetAnnotationKey] = "7" })
	w.settle()
	before := w.instance()
	w.hibernate()
	w.expectEvent("InstanceHibernated")

	w.push("/moved")
	w.c.Build.Settings.MemoryLimit *= 2 // as in an upgrade
	w.kube.ClearActions()
	w.serving.ClearActions()
	w.settle()
	written := slices.ContainsFunc(w.kube.Actions(), func(a clienttesting.Action) bool {
		return a.GetVerb() != "list" && a.GetVerb() != "get" // Those are the test's own.
	})
	if written || len(w.serving.Actions()) > 0 {
		t.Fatalf("at rest it made the requests %v and %v", w.kube.Actions(), w.serving.Actions())
	}

	w.wake()
	if phases := w.settle(); !slices.Equal(phases, []instance.Phase{instance.Waking, instance.Running}) {
		t.Errorf("the phases are %v", phases)
	}
	w.expectEvent("InstanceRestored")
	after, template := w.instance(), w.service.Spec.Template
	if template.Spec.Containers[0].Image != before.Status.Image || after.Version != before.Version ||
		template.Annotations[autoscaling.TargetAnnotationKey] != "7" {
		t.Errorf("it runs %+v as version %+v", template, after.Version)
	}
	if got := after.Status; got.CatalogKey() != before.Status.CatalogKey() || got.Restoring || got.Address == "" {
		t.Errorf("the status is %+v, after %+v", got, before.Status)
	}
}

func TestARestoreNamesItsRevisionBeforeKnativeHasARoute(t *testing.T) {
	w := serverless(t, server())
	w.hibernate()
	w.wake()
	w.step()
	w.runPods()
	w.service.Status.URL = apis.HTTP(slug + "." + namespace + ".svc.cluster.local")
	status := w.step()
	targets := status.Split.Targets()
	if status.Phase != instance.Waking || status.Address != "" || len(targets) != 1 ||
		targets[0].Address != "http://"+status.Revision+"."+namespace+".svc.cluster.local" {
		t.Fatalf("the status is %+v", status)
	}
	w.settle()
	if final := w.instance().Status; final.Route != status.Route || final.Revision != status.Revision {
		t.Errorf("the gateways' streams would end: %+v follows %+v", final, status)
	}
}

func TestAnAdminsLastEditKeepsAnInstanceFromHibernating(t *testing.T) {
	for name, edit := range map[string]func(*servingv1.Service){
		"min-scale": func(s *servingv1.Service) { s.Spec.Template.Annotations[autoscaling.MinScaleAnnotationKey] = "1" },
		"traffic": func(s *servingv1.Service) {
			s.Spec.Traffic = []servingv1.TrafficTarget{{RevisionName: slug + "-00001", Percent: new(int64(100))}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := serverless(t, server())
			w.mark()
			w.edit(edit)
			w.settle()
			if whyNot := w.mark(); w.service == nil || w.instance().Hibernated || !strings.Contains(whyNot, name) {
				t.Errorf("the status is %+v, and the reason %q", w.instance().Current(), whyNot)
			}
		})
	}
}

func TestAChangeEndsAHibernation(t *testing.T) {
	w := serverless(t, server("a"))
	for _, c := range []struct {
		change     func(spec.Spec)
		to, serves string
	}{{w.update, "crash", "a"}, {w.update, "b", "b"}, {w.put, "c", "c"}} {
		w.hibernate()
		c.change(server(c.to))
		w.settle()
		w.expectServing(server(c.serves), "")
	}
}

// Each step may be a new leader's, since a reconcile goes by nothing but the record and the cluster.
func TestNoOrderOfMarksWakesAndCrashesSendsACallToDeletedObjects(t *testing.T) {
	for seed := range uint64(3) {
		t.Run("", func(t *testing.T) {
			w, random := serverless(t, server("a")), rand.New(rand.NewPCG(seed, 0))
			crashes, hibernations := false, 0
			w.serving.PrependReactor("delete-collection", "services",
				func(clienttesting.Action) (bool, runtime.Object, error) {
					if hibernations++; w.instance().Status.Phase != instance.Hibernated {
						t.Errorf("seed %d: the Service is deleted in the status %+v", seed, w.instance().Status)
					}
					return crashes, nil, errors.New("the manager has crashed")
				})
			for range 60 {
				switch random.IntN(6) {
				case 0, 1:
					w.mark()
				case 2:
					w.wake()
				case 3:
					crashes = true
					_ = w.reconcile() // It fails if it gets as far as the deletion.
					crashes = false
				}
				w.step()
			}
			w.wake()
			w.settle()
			w.expectServing(server("a"), "")
			if hibernations == 0 {
				t.Errorf("seed %d hibernated nothing", seed)
			}
		})
	}
}
