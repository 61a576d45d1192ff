package imagearchive

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/internal/repositories"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/registrytest"
)

var must = ensure.NoError

func release(t *testing.T) Images {
	images := Images{}
	for _, image := range repositories.Images {
		index, err := random.Index(64, 1, 1)
		must(t, err)
		images[image+":1.2.3"] = index
	}
	return images
}

// pushAndPull fails the test unless each image can be pulled by the name in the values, which it returns.
func pushAndPull(t *testing.T, r Registry) map[string]string {
	t.Helper()
	must(t, r.Check())
	printed, err := r.Push(t.Context(), release(t), io.Discard)
	must(t, err)
	var values struct{ Images map[string]string }
	must(t, yaml.Unmarshal([]byte(printed), &values))
	for _, image := range repositories.Images {
		ref, err := name.NewDigest(values.Images[image])
		must(t, err)
		_, err = remote.Head(ref, remote.WithAuth(r.Login))
		must(t, err)
	}
	return values.Images
}

func TestDockerHubGetsNamesOfTwoParts(t *testing.T) {
	server := registrytest.Start(t)
	registrytest.Serve(t, registrytest.DockerHub(server))
	for want, r := range map[string]Registry{
		"index.docker.io/team/pilotlight-manager@":    {Address: "https://docker.io/team/"},
		"mirror.example.com/team/pilotlight-manager@": {Address: "docker.io/team", PullFrom: "mirror.example.com/team"},
	} {
		r.Login = server.Login
		if got := pushAndPull(t, r)["manager"]; !strings.HasPrefix(got, want) {
			t.Errorf("the manager's image is %s, want %s", got, want)
		}
	}
	other := Registry{Address: "ghcr.io/team", Login: server.Login}
	if _, err := other.Push(t.Context(), release(t), io.Discard); err == nil {
		t.Error("the rule lets other registries' names of three parts pass")
	}
	for _, address := range []string{"docker.io", "docker.io/team/tools"} {
		err := Registry{Address: address}.Check()
		if err == nil || !strings.Contains(err.Error(), "docker.io/ACCOUNT") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestECRTakesAPushOnceTheRepositoriesInTheErrorExist(t *testing.T) {
	server := registrytest.Start(t)
	for address, wantLast := range map[string]string{
		registrytest.ECRHost: "pilotlight-packages", registrytest.ECRHost + "/team/": "team/pilotlight-packages",
	} {
		registrytest.Serve(t, registrytest.ECR(server))
		r := Registry{Address: address, Login: server.Login}
		_, err := r.Push(t.Context(), release(t), io.Discard)
		if err == nil {
			t.Fatal("a registry without repositories took the push")
		}
		listed := strings.Split(err.Error(), "\n  ")[1:]
		if len(listed) != 11 || listed[10] != wantLast {
			t.Fatalf("want eleven repositories, up to %s: %v", wantLast, err)
		}
		registrytest.Serve(t, registrytest.ECR(server, listed...))
		pushAndPull(t, r)
	}
}
