package api

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	servingfake "knative.dev/serving/pkg/client/clientset/versioned/fake"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/knative/instance"
)

const (
	patchNow    = "PATCH /instances/a?wait=0"
	rollBackNow = "POST /instances/a/rollback?wait=0"
	restartNow  = "POST /instances/a/restart?wait=0"
)

func TestAnUpdateLeavesWhatServesAloneUntilItIsReadyAndKeepsTheRest(t *testing.T) {
	w := newWorld(t)
	before := w.get()
	w.contains(w.propose(`{"image": "REPO:2", "env": {"LOG": null, "NEW": "1"}}`),
		`{"setting":"image","action":"changed","from":"REPO:1","to":"REPO:2"}`,
		`{"setting":"variable LOG","action":"dropped"}`, `"update":{"version":2}`)
	during := w.get()
	w.equal("what a gateway sees", []any{during.Spec, during.Current()}, []any{before.Spec, before.Current()})
	w.contains(w.send(patchNow, `{"port": 1}`, http.StatusConflict), "version 2 is still starting")
	w.expectHistory("1 serving, 2 starting")

	w.start()
	after := w.get()
	w.equal("the phase", after.Current().Phase, instance.Running)
	w.equal("the variables", after.Spec.Env, map[string]string{"API_KEY": "hunter2-old", "NEW": "1"})
	w.contains(w.send("GET /instances/a/spec", "", http.StatusOK), `"image":"REPO:2"`, `"command":["--token=***"]`,
		`"variables":["API_KEY","NEW"]`, `"limits":{"cpu":"1","memory":"1Gi"}`)
	w.expectHistory("1 replaced, 2 serving")
}

func TestARequestWaitsForTheVerdict(t *testing.T) {
	w := newWorld(t)
	await := func(verdict func(), code int) (answer string) {
		var request sync.WaitGroup
		request.Go(func() { answer = w.send("PATCH /instances/a", `{"image": "REPO:2"}`, code) })
		for w.get().Update == nil && !t.Failed() {
			clock.Sleep(t.Context(), time.Millisecond)
		}
		verdict()
		request.Wait()
		return answer
	}
	w.contains(await(w.crash, http.StatusUnprocessableEntity), "exited with code 5; version 1 stays")
	w.contains(await(func() { w.send(rollBackNow, "", http.StatusOK) }, http.StatusConflict), "cancelled version 3")
	w.contains(await(w.start, http.StatusOK), `"result":"updated","version":4`)
	w.expectHistory("1 replaced, 2 failed, 3 cancelled, 4 serving")
	output, err := w.Store.Output(t.Context(), "a")
	must(t, err)
	w.equal("the failed start's output", output, "last words")
}

func TestAMovedTagIsPickedUpAndARollbackLasts(t *testing.T) {
	w := newWorld(t)
	first := w.get().PinnedImage()
	w.contains(w.send(patchNow, "", http.StatusOK), `"result":"unchanged"`)
	moved := w.push("1")
	w.contains(w.propose(""), `"setting":"image digest"`)
	w.start()
	w.equal("the image after an update", w.get().PinnedImage(), moved)

	w.send(rollBackNow, "", http.StatusAccepted)
	w.start()
	w.update(`{"env": {"API_KEY": "hunter2-new"}}`)
	w.send(restartNow, "", http.StatusAccepted)
	w.start()
	w.send("PUT /instances/a", `{"mode": "serverless", "idle_timeout": "1m"}`, http.StatusOK)
	w.start()
	w.equal("the image after a rollback, a new key, a restart and a new mode", w.get().PinnedImage(), first)
	w.expectHistory("1 replaced, 2 replaced, 3 replaced, 4 replaced, 5 serving")

	w.update(`{"image": "REPO:1"}`)
	w.equal("the image once it is named again", w.get().PinnedImage(), moved)
	again := w.push("1")
	w.send("PUT /instances/a", `{}`, http.StatusOK)
	w.start()
	w.equal("the image after a PUT", w.get().PinnedImage(), again)
}

func TestAStartBringsBackTheImageThatWasStoppedAndACreateDoesNot(t *testing.T) {
	w := newWorld(t)
	stop := func() {
		_, err := w.Store.Update(t.Context(), "a", func(i *instance.Instance) error {
			i.Stopped = true
			return nil
		})
		must(t, err)
	}
	w.create(`"image": "REPO:1"`, http.StatusCreated)
	w.start()
	first, moved := w.get().PinnedImage(), w.push("1")
	stop()
	w.send("POST /instances/a/start", "", http.StatusOK)
	w.start()
	w.equal("the image after a start", w.get().PinnedImage(), first)
	stop()
	w.create(`"image": "REPO:1"`, http.StatusCreated)
	w.start()
	w.equal("the image after a create", w.get().PinnedImage(), moved)
}

func TestOnlyARequestThatSaysSoTakesAVolumeAway(t *testing.T) {
	w := newWorld(t)
	_, err := w.Store.Update(t.Context(), "a", func(i *instance.Instance) error {
		i.Spec.Volume.Path = "/data"
		return nil
	})
	must(t, err)
	w.create(`"image": "REPO:2"`, http.StatusCreated)
	w.send("PUT /instances/a", `{"json_spec": {"image": "REPO:1"}}`, http.StatusOK)
	w.update(`{"json_spec": {"image": "REPO:2"}}`)
	w.send(rollBackNow, `{"version": 1}`, http.StatusAccepted)
	w.start()
	w.contains(w.send("GET /instances/a", "", http.StatusOK), `"volume":{"path":"/data"}`)

	w.contains(w.propose(`{"volume": false}`), `{"setting":"volume","action":"dropped","from":"/data"}`)
	w.start()
	w.contains(w.send(patchNow, `{"volume": "/data"}`, http.StatusConflict), "volume_refused")
}

func TestARollbackKeepsTodaysCredentialsAndPassesOverFailures(t *testing.T) {
	w := newWorld(t)
	w.contains(w.send(rollBackNow, "", http.StatusConflict), "no other version has served")
	w.update(`{"env": {"API_KEY": "hunter2-new"}}`)
	w.contains(w.send(rollBackNow, "", http.StatusConflict), "version 1 differs only in its credentials")
	w.propose(`{"port": 1}`)
	w.crash()
	w.update(`{"image": "REPO:2", "env": {"LOG": "debug", "API_KEY": "hunter2-newest"}}`)

	w.contains(w.send(rollBackNow, "", http.StatusAccepted), "credentials are kept: API_KEY")
	w.start()
	i := w.get()
	w.equal("the version restored", i.Version.Restores, 2)
	w.equal("the variables", i.Spec.Env, map[string]string{"API_KEY": "hunter2-newest", "LOG": "info"})
	w.contains(w.send(rollBackNow, `{"version": 1}`, http.StatusOK), `"result":"unchanged"`)
	w.contains(w.send(rollBackNow, `{"version": 9}`, http.StatusBadRequest), "version: 9 is not in the history")
}

func TestAPutOvertakesAnUpdateAndCanBeRolledBack(t *testing.T) {
	w := newWorld(t)
	first := w.get().PinnedImage()
	w.propose(`{"port": 1}`)
	overtaken := w.get().Candidate()
	w.send("PUT /instances/a", `{"image": "REPO:2"}`, http.StatusOK)
	must(t, w.Store.FinishUpdate(t.Context(), overtaken, w.running(overtaken)))
	w.equal("the phase, in which calls wait", w.get().Current().Phase, instance.Starting)
	w.crash()
	w.expectHistory("1 replaced, 2 cancelled, 3 failed")

	w.push("1")
	w.send(rollBackNow, "", http.StatusAccepted)
	w.equal("a trial, with nothing to protect", w.get().Update != nil, false)
	w.start()
	w.equal("the image", w.get().PinnedImage(), first)
	w.expectHistory("1 replaced, 2 cancelled, 3 failed, 4 serving")
}

func TestNoRunOfFailuresOrRestartsPushesOutTheWayBack(t *testing.T) {
	w := newWorld(t)
	w.update(`{"image": "REPO:2"}`)
	for range 12 {
		w.propose(`{"port": 1}`)
		w.crash()
		w.send(restartNow, "", http.StatusAccepted)
		w.start()
	}
	history, err := w.Store.History(t.Context(), w.get())
	must(t, err)
	w.equal("the history's length", len(history), 12)
	w.send(rollBackNow, "", http.StatusAccepted)
	w.equal("the version restored", w.get().Update.Version.Restores, 1)

	w.send("DELETE /instances/a", "", http.StatusOK)
	var left int
	must(t, w.pool.QueryRow(t.Context(), `SELECT (SELECT count(*) FROM pilotlight.instance_versions) +
		(SELECT count(*) FROM pilotlight.instances i WHERE i::text LIKE '%hunter2%')`).Scan(&left))
	w.equal("the rows with a deleted instance's credentials", left, 0)
}

func TestAReplacementListsWhatItDropsAndARemoteNeedsNoTrial(t *testing.T) {
	w := newWorld(t)
	w.contains(w.send(patchNow, `{"json_spec": {"type": "url", "url": "https://a.test/hunter2", "headers": {"A": "1"}}}`,
		http.StatusOK), `"result":"updated"`, `{"setting":"variable API_KEY","action":"dropped"}`,
		`{"setting":"memory limit","action":"dropped","from":"1Gi"}`)
	w.send(patchNow, `{"headers": {"a": null, "authorization": "hunter2"}}`, http.StatusOK)
	w.equal("what serves", w.send("GET /instances/a/spec", "", http.StatusOK),
		`{"remote":"https://a.test","headers":["Authorization"]}`)
	w.contains(w.send(restartNow, "", http.StatusConflict), "runs nothing")
}

func TestAMistakeIsRefusedByNameAndRecordsNothing(t *testing.T) {
	w := newWorld(t)
	for _, c := range []struct{ line, body, want string }{
		{patchNow, `{"image": "REPO:absent"}`, "image: "},
		{patchNow, `{"memory": "1Gi"}`, "memory: is not a setting"},
		{patchNow, `{"image": " "}`, "image: is empty"},
		{patchNow, `{"env": {"A": {"secret_name": "absent"}}}`, `secret \"absent\"`},
		{"PATCH /instances/a?wait=11m", `{}`, "wait: "},
		{"PATCH /instances/a?dry_run=true", `{"port": 1}`, "query: "},
		{rollBackNow, `{"to": 1}`, "may hold only a version"},
		{rollBackNow, `{"version": 0}`, "version: "},
		{restartNow, `{"port": 1}`, "a restart takes none"},
	} {
		w.contains(w.send(c.line, c.body, http.StatusBadRequest), c.want)
	}
	w.expectHistory("1 serving")
}

func TestWhatAnOlderReplicaWouldIgnoreWaitsUntilItIsGone(t *testing.T) {
	for _, component := range []string{"manager", "gateway"} {
		w := newWorld(t)
		finishUpgrade := w.beginUpgrade(component)
		w.contains(w.send(patchNow, `{"port": 1}`, http.StatusServiceUnavailable), "upgrade_in_progress")
		w.send("PUT /instances/a", `{"volume": "/data"}`, http.StatusServiceUnavailable)
		w.create(`"image": "REPO:1", "stdio": true`, http.StatusServiceUnavailable)
		w.create(`"image": "REPO:2"`, http.StatusCreated)

		finishUpgrade()
		w.create(`"image": "REPO:1", "stdio": true`, http.StatusCreated)
	}
}

func TestAnOlderManagersEditVoidsThePinAndTheUpdate(t *testing.T) {
	w := newWorld(t)
	w.propose(`{"port": 1}`)
	_, err := w.pool.Exec(t.Context(),
		`UPDATE pilotlight.instances SET spec = spec || '{"image": "other"}', generation = DEFAULT`)
	must(t, err)
	i := w.get()
	w.equal("the pin and the update", fmt.Sprintf("%q %v", i.Version.Image, i.Update), `"" <nil>`)
}

func TestAfterAnAdminsRollbackTheSpecIsThatOfTheRevision(t *testing.T) {
	w := newWorld(t)
	w.update(`{"image": "REPO:2"}`)
	i := w.get()
	status := i.Status
	status.Revision, status.EarlierImage, status.Traffic = "a-00001", "earlier", "a-00001=100"
	must(t, w.Store.SaveStatus(t.Context(), i, status, nil))

	revision := &servingv1.Revision{ObjectMeta: metav1.ObjectMeta{Namespace: i.Namespace, Name: "a-00001"}}
	env := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "env"}}
	revision.Spec.Containers = []corev1.Container{
		{Image: "earlier", Args: []string{"$$1", "hunter2"}, EnvFrom: []corev1.EnvFromSource{{SecretRef: env}}},
	}
	w.Serving = servingfake.NewSimpleClientset(revision)
	_, err := w.Kube.CoreV1().Secrets(i.Namespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "env"},
		Data:       map[string][]byte{"OLD_TOKEN": []byte("hunter2"), "PILOTLIGHT_BRIDGE_TOKEN": nil},
	}, metav1.CreateOptions{})
	must(t, err)
	w.contains(w.send("GET /instances/a/spec", "", http.StatusOK),
		`{"earlier_revision":"a-00001","image":"earlier","command":["$1","***"],"variables":["OLD_TOKEN"]`)

	w.send(rollBackNow, "", http.StatusAccepted)
	w.equal("the version on trial restores", w.get().Update.Version.Restores, 1)
}
