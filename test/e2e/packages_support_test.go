//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// bridgeWith pushes another release of the bridge's image, which differs by one variable.
func bridgeWith(t *testing.T, bridge, variable string) string {
	t.Helper()
	inCluster, fromHost := stack.Vars["PILOTLIGHT_CLUSTER_REGISTRY"], stack.Vars["PILOTLIGHT_REGISTRY"]
	source, err := name.ParseReference(strings.Replace(bridge, inCluster, fromHost, 1))
	must(t, err)
	img, err := remote.Image(source, remote.WithContext(t.Context()))
	must(t, err)
	file, err := img.ConfigFile()
	must(t, err)
	file.Config.Env = append(file.Config.Env, variable)
	img, err = mutate.Config(img, file.Config)
	must(t, err)
	target := source.Context().Tag("e2e-next")
	must(t, remote.Write(target, img, remote.WithContext(t.Context())))
	return strings.Replace(target.String(), fromHost, inCluster, 1)
}
