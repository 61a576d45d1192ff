package stack

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/localenv"
	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/hack/seaweedfs"
)

// binDir holds the CLI and Node, and is on the PATH that .local/env sets.
func (s *Stack) binDir() string { return filepath.Join(string(s.layout), "bin") }

func (s *Stack) buildCLI(ctx context.Context) error {
	return s.steps.Do("Build the CLI", func(log io.Writer) error {
		run := command.Runner{Dir: s.layout.Checkout(), Log: log}
		return run.Run(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", s.binDir()+"/", "./cmd/pilotlight")
	})
}

// linkNode gives the user the bridge image's Node, since E2B's SDK needs a newer one than Debian 12 has.
// The rest of that folder stays off the PATH, where it would hide the user's own git, curl and Python.
func (s *Stack) linkNode(runtimes string) error {
	if err := os.MkdirAll(s.binDir(), 0o755); err != nil {
		return err
	}
	for _, name := range []string{"node", "npm", "npx"} {
		link := filepath.Join(s.binDir(), name)
		if err := errors.Join(os.RemoveAll(link), os.Symlink(filepath.Join(runtimes, "bin", name), link)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stack) writeEnv(c *cluster) (err error) {
	vars := map[string]string{
		"KUBECONFIG":                  c.kube.Kubeconfig,
		"PILOTLIGHT_URL":              "http://" + node.HostGateway,
		"PILOTLIGHT_EXTERNAL_URL":     "http://" + node.HostExternal,
		"E2B_API_URL":                 "http://" + node.HostGateway + "/e2b",
		"E2B_SANDBOX_URL":             "http://" + node.HostSandboxes,
		"E2B_DOMAIN":                  node.SandboxDomain,
		"PILOTLIGHT_REGISTRY":         c.registry.Host,
		"PILOTLIGHT_CLUSTER_REGISTRY": c.registry.Cluster,
		"PILOTLIGHT_NPM_MIRROR":       npmMirrorURL,
		"DATABASE_URL":                c.node.DatabaseURL(node.HostPostgres),
		"REDIS_URL":                   c.node.RedisURL(node.HostRedis),

		"SANDBOX_WORKSPACE_S3_ENDPOINT":         "http://" + node.HostS3,
		"SANDBOX_WORKSPACE_S3_BUCKET":           seaweedfs.Bucket,
		"SANDBOX_WORKSPACE_S3_PREFIX":           "",
		"SANDBOX_WORKSPACE_S3_REGION":           seaweedfs.Region,
		"SANDBOX_WORKSPACE_S3_FORCE_PATH_STYLE": "true",
		"AWS_ACCESS_KEY_ID":                     seaweedfs.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY":                 c.node.Password,
		"AWS_SESSION_TOKEN":                     "", // one from the user's shell would not fit that key

		// Otherwise `npm install -g` would write beside the linked Node, and so into the bridge's image.
		"NPM_CONFIG_PREFIX": string(s.layout),
	}
	for name, secret := range c.secrets.ByVariable() {
		if *secret, err = s.secret(name); err != nil {
			return err
		}
		vars[name] = *secret
	}
	return localenv.Write(s.layout.Env(), s.binDir()+":"+c.kube.Bin, vars)
}

// secret returns a random value that stays the same for the life of the cluster.
func (s *Stack) secret(name string) (string, error) {
	file := filepath.Join(s.layout.State(), name)
	value, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		value = []byte(newSecret())
		err = os.WriteFile(file, value, 0o600)
	}
	return string(value), err
}

// newSecret has the form of a Fernet key, which suits every other secret too.
func newSecret() string {
	key := make([]byte, 32)
	rand.Read(key)
	return base64.URLEncoding.EncodeToString(key)
}
