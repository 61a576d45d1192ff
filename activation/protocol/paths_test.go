package protocol_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/activation/protocol"
)

func TestAListingThatIsCutOrEndlessIsAnError(t *testing.T) {
	t.Parallel()
	signer, err := protocol.NewSigner([]byte(strings.Repeat("k", 64)))
	if err != nil {
		t.Fatal(err)
	}
	for answer, want := range map[string]int{
		"[{},{}]\n": 2, "[]\n": 0, "[{},{}": -1, "[{},": -1, "": -1,
		"[" + strings.Repeat("{},", protocol.MaxListedNames) + "{}]\n": -1,
	} {
		pod := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, answer)
		}))
		client := protocol.Client{Transport: pod.Client().Transport, Signer: signer,
			Address: pod.Listener.Addr().String()}
		infos, err := client.ListPath(t.Context(), "", 1)
		if (err != nil) != (want < 0) || len(infos) != max(want, 0) {
			t.Errorf("%.20q gave %d entries (%v)", answer, len(infos), err)
		}
		pod.Close()
	}
}
