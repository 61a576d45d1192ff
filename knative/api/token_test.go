package api

import (
	"net/http"
	"testing"
)

func TestARotationWaitsForAnUpgradeAndAnswersWithTheNewURL(t *testing.T) {
	const rotate = "POST /instances/a/rotate-token"
	w := newWorld(t)
	old, finishUpgrade := w.get().URLToken(), w.beginUpgrade("gateway")
	w.contains(w.send(rotate, "", http.StatusServiceUnavailable), "upgrade_in_progress")
	w.equal("the token after a refusal", w.get().URLToken(), old)

	finishUpgrade()
	answer := w.send(rotate, "", http.StatusOK)
	w.contains(answer, "/mcp/a/t/"+w.get().URLToken()+"/mcp")
	w.equal("the token is the old one", w.get().URLToken() == old, false)
	w.expectHistory("1 serving")
	w.send("POST /instances/absent/rotate-token", "", http.StatusNotFound)
}
