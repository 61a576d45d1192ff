package spec

import (
	"slices"
	"testing"
)

func TestAStdioImageKeepsItsTransportFlag(t *testing.T) {
	s := mustCreate(t, request(`"image": "a", "stdio": "true", "args": ["--transport=stdio"]`)).Spec
	if s.Source() != FromImage || s.Transport() != OverStdio || !slices.Equal(s.Args, []string{"--transport=stdio"}) {
		t.Errorf("got %+v", s)
	}
	if s, err := put(s, `{"image": "b"}`); err != nil || !s.Stdio {
		t.Errorf("an update of the image gave %+v, %v", s, err)
	}
	if s, err := put(s, `{"stdio": false}`); err != nil || s.Transport() != OverHTTP {
		t.Errorf("turning stdio off gave %+v, %v", s, err)
	}
}
