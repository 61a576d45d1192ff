package spec

import (
	"strings"
	"testing"
)

func TestAVolumeIsReadAsPeopleWriteIt(t *testing.T) {
	for written, want := range map[string]Volume{
		`{"path": "/data", "size": "2Gi"}`:        {"/data", 2 << 30},
		`{"path": " /my data/ ", "size": "2 GB"}`: {"/my data", 2 << 30},
		`{"path": "/a/../data", "size": null}`:    {Path: "/data"},
		`"/data:500m"`:                            {"/data", 500 << 20},
		`"/tmp"`:                                  {Path: "/tmp"},
		`"/device"`:                               {Path: "/device"},
		`false`:                                   {},
		`{}`:                                      {},
		`""`:                                      {},
	} {
		for _, target := range []string{`"image": "a"`, `"type": "command", "command": "npx"`} {
			if got := mustCreate(t, request(target+`, "volume": `+written)).Spec.Volume; got != want {
				t.Errorf("%s with the volume %s: got %+v, want %+v", target, written, got, want)
			}
		}
	}
}

func TestABadVolumeIsRefusedByField(t *testing.T) {
	for _, c := range []struct{ written, field, cause string }{
		{`true`, "volume", "cannot be a boolean"},
		{`["/a", "/b"]`, "volume", "cannot be a list"},
		{`":"`, "volume", "has no path"},
		{`"data:/data"`, "volume", "not an absolute path"},
		{`"/data:ro"`, "volume", "not a size"},
		{`{"size": "1Gi"}`, "volume.path", "is required"},
		{`{"path": "~/data"}`, "volume.path", "not an absolute path"},
		{`{"path": "/data/.."}`, "volume.path", "would hide"},
		{`{"path": "/proc/1"}`, "volume.path", "would hide"},
		{`{"path": "/.pilotlight"}`, "volume.path", "would hide"},
		{`{"path": "/a\nb"}`, "volume.path", "control character"},
		{`{"path": "/` + strings.Repeat("a", 255) + `"}`, "volume.path", "the limit is 255"},
		{`{"path": "/data", "size": 5}`, "volume.size", "not a size"},
		{`{"path": "/data", "size": "2Ti"}`, "volume.size", "not a size"},
		{`{"path": "/data", "storage": "5Gi"}`, "volume.storage", "is unknown"},
	} {
		_, err := ParseCreate(request(`"image": "a", "volume": ` + c.written))
		wantProblem(t, err, c.field, c.cause)
	}
}

func TestAnUpdateKeepsWhatItDoesNotSayOfTheVolume(t *testing.T) {
	old := existing(Docker)
	old.Volume = Volume{"/data", 2 << 30}
	for body, want := range map[string]Volume{
		`{"image": "b"}`:                old.Volume,
		`{"volume": null}`:              old.Volume,
		`{"json_spec": {"image": "b"}}`: old.Volume,
		`{"json_spec": {"type": "command", "command": "npx"}}`: old.Volume,
		`{"volume": {"size": "3Gi"}}`:                          {"/data", 3 << 30},
		`{"volume": "/files"}`:                                 {"/files", 2 << 30},
		`{"json_spec": {"image": "b", "volume": "/files"}}`:    {"/files", 2 << 30},
		`{"volume": false}`:                                    {},
		`{"json_spec": {"image": "b", "volume": {}}}`:          {},
		`{"json_spec": {"type": "url", "url": "http://a.b"}}`:  {},
	} {
		if got, err := put(old, body); err != nil || got.Volume != want {
			t.Errorf("%s: got %+v, %v; want %+v", body, got.Volume, err, want)
		}
	}
	if got := mustCreate(t, request(`"image": "b"`)).Replacing(old); got.Volume != old.Volume || got.Image != "b" {
		t.Errorf("a create over the instance gave %+v", got)
	}
	_, err := put(existing(Docker), `{"volume": {"size": "3Gi"}}`)
	wantProblem(t, err, "volume.path", "is required")
	_, err = put(existing(Command), `{"volume": "/home/pilotlight"}`)
	wantProblem(t, err, "volume.path", "would hide the installed package")
	_, err = put(existing(URL), `{"volume": "/data"}`)
	wantProblem(t, err, "volume", "does not apply")
}
