package proxy_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/uuid"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/knative/gateway/proxy"
)

// managerThat gives the gateway a manager which answers everything alike, and tells of each request's path.
func managerThat(t *testing.T, status int, body string, asked chan<- string) func(*config.Gateway) {
	manager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.Path
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, body)
	}))
	t.Cleanup(manager.Close)
	return func(s *config.Gateway) { s.ManagerURL = manager.URL }
}

func TestAWakePastMaxContainersIsRefusedAndListsAreNot(t *testing.T) {
	t.Parallel()
	w, f := newGateway(t, func(s *config.Gateway) { s.Door.MaxPods = 1 }), newFixture()
	first, second := w.deploy(f.stateful), w.deploy(f.stateful)
	first.sleep()
	second.sleep()
	_, err := w.pool.Exec(t.Context(), `DELETE FROM pilotlight.pod_reservations`)
	must(t, err)
	must(t, w.instances.Reserve(t.Context(), first.ID, 1))

	id := second.session()
	contains(t, "the list", second.post(id, `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`).body, "echo")
	refused := second.post(id, toolCall(3, "who"))
	equal(t, "the call's status", refused.code, http.StatusServiceUnavailable)
	contains(t, "its cause", refused.header.Get(proxy.StartFailureHeader), "MAX_CONTAINERS")
	second.woke(0, "past the limit")
	contains(t, "the answer of the one that has the place", first.post(first.session(), toolCall(3, "who")).body, "raw")
}

func TestAnInstanceIsNotStoppedDuringACallOnAnyReplica(t *testing.T) {
	t.Parallel()
	asked, f := make(chan string, 8), newFixture()
	w := newGateway(t, managerThat(t, http.StatusOK, "{}", asked))
	p := w.deploy(f.stateful)
	id := p.session()
	stop := func(replica string) int {
		return p.at(p.ID).send(http.MethodDelete, "", "", replicaHeader, replica).code
	}
	go func() { _, _ = p.begin(http.MethodPost, id, toolCall(2, "hang"), replicaHeader, "0") }()
	receive(t, "the call", f.entered)
	eventually(t, "the call to be published", func() bool { return w.count(`SELECT count(*) FROM pilotlight.calls_in_flight`) == 1 })
	equal(t, "the statuses on both replicas", fmt.Sprint(stop("0"), stop("1")), "409 409")
	equal(t, "the requests to the manager", len(asked), 0)

	p.post(id, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`)
	eventually(t, "the stop", func() bool { return stop("1") == http.StatusNoContent })
	equal(t, "the request to the manager", receive(t, "a request", asked), "/instances/"+p.ID+"/stop")
}

func TestTheManagerIsAskedToStartAnUnknownIDAndItsRefusalIsExplained(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{404, `{"code":404}`, "502 no instance has this id\n"},
		{409, `{"code":409,"message":"it is managed elsewhere"}`, "409 it is managed elsewhere\n"},
		{422, `{"code":422,"message":"no such image"}`, "503 the server cannot start: no such image\n"},
		{503, `{"code":503,"error":"database_unavailable"}`, "502 the manager could not start the instance; try again\n"},
	} {
		asked, id := make(chan string, 8), uuid.NewString()
		got := (&pod{w: newGateway(t, managerThat(t, c.status, c.body, asked))}).at(id+"/mcp").post("", hello)
		equal(t, "the answer", fmt.Sprint(got.code, " ", got.body), c.want)
		equal(t, "the request to the manager", receive(t, "a request", asked), "/instances/"+id+"/start")
	}
}
