package backend

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/internal/mcpwire"
)

func FuzzAnOutlineSaysWhatItsMessageAnswers(f *testing.F) {
	long := strings.Repeat(`\"}\\`, maxOutlineBytes)
	f.Add(`{"jsonrpc":"2.0","result":{"content":[{"text":"`+long+`"}],"isError":true},"id":7}`, uint(41))
	f.Add(`{"result":{"text":"`+long+`"},"id":"a","jsonrpc":"2.0"}`, uint(20))
	f.Add(`[{"jsonrpc":"2.0","id":1,"error":{"message":"`+long+`"}},{"jsonrpc":"2.0","method":"m"}]`, uint(0))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		var o outline
		cut %= uint(len(text) + 1)
		o.add([]byte(text[:cut]))
		o.add([]byte(text[cut:]))
		if len(o.text) > maxOutlineBytes {
			t.Fatalf("an outline of %d bytes", len(o.text))
		}
		want, batch, err := mcpwire.Parse([]byte(text))
		if err != nil || len(o.text) == maxOutlineBytes {
			return
		}
		if !json.Valid(o.text) {
			t.Fatalf("the outline is no JSON: %s", o.text)
		}
		got, _, _ := mcpwire.Parse(o.text)
		for n, m := range want {
			if m.Kind != mcpwire.Response || len(m.ID) > maxOutlineString || batch && len(got) == 0 {
				continue
			}
			sameID := m.Failed() || len(got) > n && bytes.Equal(got[n].ID, m.ID)
			isError := func(m mcpwire.Message) bool { return !batch && string(m.Get("result", "isError")) == "true" }
			if len(got) != len(want) || !sameID || got[n].Failed() != m.Failed() || isError(got[n]) != isError(m) {
				t.Fatalf("message %d is another in the outline %s", n, o.text)
			}
		}
	})
}
