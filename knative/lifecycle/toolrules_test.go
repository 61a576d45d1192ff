package lifecycle

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/google/uuid"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

// waysToDeny each give an instance of the image "app" the rule deny_tools: ["rm"], and change nothing else.
var waysToDeny = map[string]func(w *world, id string) error{
	"PUT":                 func(w *world, id string) error { return w.putBody(id, `{"deny_tools": ["rm"]}`) },
	"PUT of a whole spec": func(w *world, id string) error { return w.putBody(id, wholeSpecThatDenies) },
	"PATCH":               func(w *world, id string) error { return w.patchBody(id, `{"deny_tools": ["rm"]}`) },
	"a repeated create": func(w *world, id string) error {
		again := request(id, "app")
		again.Spec.DenyTools = []string{"rm"}
		_, err := w.Create(w.t.Context(), again)
		return err
	},
}

const wholeSpecThatDenies = `{"json_spec": {"image": "app", "deny_tools": ["rm"]}}`

func (w *world) putBody(id, body string) error {
	update, err := spec.ParseUpdate(id, []byte(body))
	must(w.t, err)
	return w.Update(w.t.Context(), id, update)
}

func (w *world) patchBody(id, body string) error {
	patch, err := spec.ParsePatch(id, []byte(body))
	must(w.t, err)
	_, err = w.Patch(w.t.Context(), id, patch)
	return err
}

// expectDenied reads an instance, and compares its deny_tools.
func (w *world) expectDenied(id string, want ...string) *instance.Instance {
	w.t.Helper()
	i, err := w.Store.Get(w.t.Context(), id)
	must(w.t, err)
	if !slices.Equal(i.Spec.DenyTools, want) {
		w.t.Errorf("deny_tools is %q, want %q", i.Spec.DenyTools, want)
	}
	return i
}

func TestRulesForToolsChangeWithNoNewGeneration(t *testing.T) {
	w := newPlatformWorld(t)
	w.Kube = fake.NewClientset()
	check := func(way, id string, deny func(*world, string) error) {
		before := w.expectDenied(id)
		must(t, deny(w, id))
		after := w.expectDenied(id, "rm")
		if after.Generation != before.Generation || after.Version.Number != before.Version.Number {
			t.Errorf("%s made generation %d and version %d", way, after.Generation, after.Version.Number)
		}
	}
	for way, deny := range waysToDeny {
		check(way, w.create("app"), deny)
	}
	check("an edited row", w.startRow("app"), func(w *world, id string) error {
		w.editRow(id, `{"image": "app", "deny_tools": ["rm"]}`)
		return w.applyRow(t.Context(), id)
	})
}

func TestRulesForToolsWaitForOlderReplicasToGo(t *testing.T) {
	w := newWorld(t)
	w.Kube = fake.NewClientset()
	w.beginUpgrade()
	for way, deny := range waysToDeny {
		id := w.create("app")
		if err := deny(w, id); !errors.Is(err, ErrUpgrading) {
			t.Errorf("%s gave %v", way, err)
		}
		w.expectDenied(id)
	}
	if err := waysToDeny["a repeated create"](w, uuid.NewString()); !errors.Is(err, ErrUpgrading) {
		t.Errorf("a first create gave %v", err)
	}
}

func TestAChangeThatBeganEarlierCannotUndoRulesForTools(t *testing.T) {
	w := newWorld(t)
	w.Kube = fake.NewClientset()
	id := w.create("app")
	have := w.expectDenied(id)
	must(t, waysToDeny["PATCH"](w, id))

	_, err := w.Store.WithLock(t.Context(), id, func(ctx context.Context, record store.Record) error {
		_, err := readUnchanged(ctx, record, have)
		return err
	})
	if _, conflict := errors.AsType[ConflictError](err); !conflict {
		t.Errorf("the earlier change gave %v", err)
	}
}
