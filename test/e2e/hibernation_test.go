//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/test/harness"
)

// cappedWorkspace may have one pod and two instances, by the local stack's values.
const cappedWorkspace = "e2e-one-pod"

func awaitNoObjects(t *testing.T, i *harness.Instance) {
	t.Helper()
	eventually(t, "the objects of "+i.ID+" to go", func() error {
		left := stack.Kubectl(t, "get", "services.serving.knative.dev,services,secrets", "--namespace="+i.Namespace,
			"--selector="+i.Selector(), "--output=name")
		if left != "" || len(i.Revisions()) > 0 {
			return fmt.Errorf("there are Revisions, or %s", left)
		}
		return nil
	})
}

func TestTwoInstancesTakeTurnsOnOnePodAndKeepAllElse(t *testing.T) {
	t.Parallel()
	t.Cleanup(func() { stack.Purge(t, cappedWorkspace) })
	setSecret := func(value string) {
		stack.API(t, http.MethodPut, "/secrets/token?workspace_id="+cappedWorkspace, object{"value": value}).
			Expect(t, http.StatusOK)
	}
	serverless := object{"mode": "serverless"}
	server := stack.HTTPServer(t).With(serverless)
	request := func(spec object) object {
		return harness.CreateRequest(t, spec).With(object{"workspace_id": cappedWorkspace})
	}
	setSecret("first")
	keeper := stack.CreateFrom(t, request(stack.StdioImage(t).With(serverless).With(object{
		"volume": object{"path": "/data"}, "environment": object{"TOKEN": object{"secret_name": "token"}},
	})))
	session := keeper.Connect(nil)
	call := func(tool string, args object) string {
		began := time.Now()
		text, err := session.Text(t.Context(), tool, args)
		harness.Must(t, err)
		t.Logf("%s took %v", tool, time.Since(began))
		return text
	}
	call("write", object{"path": "/data/note", "text": "kept"})
	keeper.AwaitCatalog() // Without one, a list would restore it.
	pinned := keeper.Get().PinnedImage

	// The create is refused until the keeper's pod is idle, and then takes its place.
	second := request(server)
	eventually(t, "room for a second instance", func() error {
		if answer := stack.API(t, http.MethodPost, "/instances", second); answer.Code != http.StatusCreated {
			return fmt.Errorf("status %d: %s", answer.Code, answer.Body)
		}
		return nil
	})
	other := stack.CreateFrom(t, second)
	other.Echo()
	other.AwaitCatalog() // Reading it keeps the pod busy.
	third := stack.API(t, http.MethodPost, "/instances", request(server)).Expect(t, http.StatusTooManyRequests)
	contains(t, "the refusal of a third", third.Body, "limit of 2 instances")

	awaitNoObjects(t, keeper)
	setSecret("second")
	listed, err := keeper.Connect(nil).ListTools(t.Context(), nil)
	harness.Must(t, err)
	harness.Must(t, session.Ping(t.Context(), nil))
	view := keeper.Get()
	equal(t, "the instance after a list and a ping",
		fmt.Sprint(view.Phase, " ", view.Status, " ", len(listed.Tools) > 0), "hibernated running true")

	equal(t, "the note, in the same session", call("read", object{"path": "/data/note"}), "kept")
	equal(t, "the secret", call("env", object{"text": "TOKEN"}), "second")
	equal(t, "the image", keeper.Get().PinnedImage, pinned)
	equal(t, "the other's phase", other.Get().Phase, "hibernated")

	awaitNoObjects(t, other)
	keeper.Await("running")
	keeper.Hibernate()
	equal(t, "the note, while the old objects go", call("read", object{"path": "/data/note"}), "kept")
	services, err := stack.Serving.ServingV1().Services(keeper.Namespace).List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	equal(t, "the workspace's Services", len(services.Items), 1)
}
