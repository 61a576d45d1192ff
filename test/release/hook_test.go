//go:build e2e

package release

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/released"
	"github.com/agentarea/pilotlight/hack/step"
	"github.com/agentarea/pilotlight/test/harness"
)

var earlierChart = flag.String("earlier-chart", "", "a chart from before the hook (default the first release's)")

// hookValues stand a small installation beside the stack's own. It closes namespaces of its own in place of
// Knative's, and one that does not exist. The arguments are its namespace and its images.
const hookValues = `
images: {manager: %[2]s, gateway: %[3]s, webhook: %[4]s, bridge: %[5]s, postgres: %[6]s}
bundled: {postgres: {enabled: true, resources: {requests: {cpu: 5m}}}}
sandboxes: {enabled: false}
knative: {exclusive: true, namespace: %[1]s-knative, ingressNamespaces: [%[1]s-ingress, %[1]s-absent]}
manager: {replicas: 0}
webhook: {replicas: 0}
gateway: {replicas: 0, resources: {requests: {cpu: 5m}}}
`

// proxiedGateway is a gateway that reaches Postgres only through a sidecar, with TLS from a private CA.
// The arguments are the sidecar's image, its certificate with the CA's, and its key.
const proxiedGateway = `
caBundle: {pem: %[2]q}
gateway:
  replicas: 1
  extraEnv:
    - name: DATABASE_URL
      value: postgres://pilotlight:$(BUNDLED_POSTGRES_PASSWORD)@127.0.0.1:6543/pilotlight?sslmode=verify-full
  extraContainers:
    - name: proxy
      image: %[1]s
      env: [{name: CERT, value: %[2]q}, {name: KEY, value: %[3]q}]
      startupProbe: {tcpSocket: {port: 6543}, periodSeconds: 1, failureThreshold: 300}
      command:
        - node
        - --eval
        - |
          process.on('SIGTERM', () => process.exit())
          // A client asks for TLS in plain text, and Postgres agrees with an S.
          net.createServer(plain => plain.on('error', () => {}).once('data', () => {
            plain.write('S')
            const client = new tls.TLSSocket(plain, {isServer: true, cert: process.env.CERT, key: process.env.KEY})
            stream.pipeline(client, net.connect(5432, 'pilotlight-postgres'), client, () => {})
          })).listen(6543)
`

// smallInstallation has hookValues in values.yaml and proxiedGateway in gateway.yaml.
type smallInstallation struct{ *user }

func newSmallInstallation(t *testing.T) smallInstallation {
	stack, err := harness.Connect()
	harness.Must(t, err)
	spec, err := stack.Bases(t).Store(t.Context(), step.NewReporter(io.Discard, t.TempDir()), "postgres")
	harness.Must(t, err)
	spec.Name = "postgres"
	postgres, err := stack.Registry().Push(t.Context(), spec)
	harness.Must(t, err)
	certificates, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	harness.Must(t, err)

	u := newUser(t, stack, t.TempDir())
	u.chart = filepath.Join(stack.Checkout, "charts/pilotlight")
	bridge := stack.ReleaseImage(t, "bridge")
	for name, content := range map[string]string{
		"values.yaml": fmt.Sprintf(hookValues, u.namespace, stack.ReleaseImage(t, "manager"),
			stack.ReleaseImage(t, "gateway"), stack.ReleaseImage(t, "webhook"), bridge, postgres.ByDigest),
		"gateway.yaml": fmt.Sprintf(proxiedGateway, bridge, certificates, key),
	} {
		harness.Must(t, os.WriteFile(filepath.Join(u.dir, name), []byte(content), 0o600))
	}
	t.Cleanup(func() { u.run(t, "kubectl delete namespace %s-{knative,ingress} --wait=false", u.namespace) })
	u.begin(t)
	u.run(t, "for n in %s{,-knative,-ingress}; do kubectl create namespace $n; done", u.namespace)
	return smallInstallation{u}
}

func (s smallInstallation) helm(t *testing.T, format string, args ...any) {
	t.Helper()
	s.run(t, "helm %s --namespace %s", fmt.Sprintf(format, args...), s.namespace)
}

func (s smallInstallation) earlierChart(t *testing.T) string {
	t.Helper()
	if *earlierChart != "" {
		return *earlierChart
	}
	source, err := released.Checkout(t.Context(), command.Runner{Dir: s.stack.Checkout})
	harness.Must(t, err)
	return filepath.Join(source, "charts/pilotlight")
}

func (s smallInstallation) secrets(t *testing.T) map[string]string {
	t.Helper()
	secret, err := s.stack.Kube.CoreV1().Secrets(s.namespace).Get(t.Context(), "pilotlight", metav1.GetOptions{})
	harness.Must(t, err)
	values := map[string]string{}
	for key, value := range secret.Data {
		values[key] = string(value)
	}
	return values
}

func (s smallInstallation) expectSecrets(t *testing.T, after string, want map[string]string) {
	t.Helper()
	got := s.secrets(t)
	for key, value := range want {
		if got[key] != value {
			t.Errorf("after %s, %s is lost or changed", after, key)
		}
	}
}

// ingressPolicy returns the UID of the policy that closes the ingress, or "".
func (s smallInstallation) ingressPolicy(t *testing.T) string {
	t.Helper()
	return s.run(t, "kubectl get networkpolicies --namespace %s-ingress -o jsonpath='{..metadata.uid}'", s.namespace)
}

func TestTheHookKeepsWhatAnEarlierChartMade(t *testing.T) {
	t.Parallel()
	for _, serverSide := range []bool{true, false} {
		t.Run(fmt.Sprint("server-side=", serverSide), func(t *testing.T) {
			t.Parallel()
			s := newSmallInstallation(t)
			s.helm(t, "install pilotlight %q --values values.yaml --wait --server-side=%t",
				s.earlierChart(t), serverSide)
			generated, policy := s.secrets(t), s.ingressPolicy(t)
			expectKept := func(after string) {
				t.Helper()
				s.expectSecrets(t, after, generated)
				expect(t, "the ingress's policy after "+after, s.ingressPolicy(t), policy)
			}

			// The gateway is ready only once it has trusted the CA and logged in to Postgres.
			s.helm(t, "upgrade pilotlight %q --reuse-values --values gateway.yaml --wait", s.chart)
			expectKept("the first upgrade")
			first := generated
			generated = s.secrets(t)

			const given = "a key of the admin's own, of 32 bytes or more"
			s.helm(t, "upgrade pilotlight %q --reuse-values --set-literal secrets.workspaceKey=%q", s.chart, given)
			replaced := maps.Clone(generated)
			replaced["WORKSPACE_SECRETS_KEY"] = given
			s.expectSecrets(t, "giving a key", replaced)
			s.helm(t, "rollback pilotlight 2")
			expectKept("a rollback")

			s.helm(t, "rollback pilotlight 1")
			s.expectSecrets(t, "a rollback to the earlier chart", first)
			s.helm(t, "upgrade pilotlight %q --values values.yaml", s.chart)
			expectKept("a second upgrade")

			s.helm(t, "upgrade pilotlight %q --values values.yaml --set knative.exclusive=false", s.chart)
			if s.ingressPolicy(t) != "" {
				t.Error("the ingress stays closed without knative.exclusive")
			}
			s.expectSecrets(t, "a third upgrade", generated)
		})
	}
}

func TestAnUninstallOpensTheIngressAndKeepsTheSecrets(t *testing.T) {
	t.Parallel()
	s := newSmallInstallation(t)
	s.helm(t, "install pilotlight %q --values values.yaml", s.chart)
	generated := s.secrets(t)
	if s.ingressPolicy(t) == "" || generated["WORKSPACE_SECRETS_KEY"] == "" {
		t.Fatal("the install left the ingress open, or generated no key")
	}
	s.uninstall(t)
	harness.Eventually(t, "the ingress's policy to go", func() error {
		if uid := s.ingressPolicy(t); uid != "" {
			return fmt.Errorf("%s is still there", uid)
		}
		return nil
	})
	s.expectSecrets(t, "an uninstall", generated)
	s.helm(t, "install pilotlight %q --values values.yaml", s.earlierChart(t))
	s.expectSecrets(t, "an install of the earlier chart", generated)
}

func TestARenderedChartAppliesAgainAndAgain(t *testing.T) {
	t.Parallel()
	s := newSmallInstallation(t)
	apply := func(verb, flags string) {
		t.Helper()
		s.run(t, "helm template pilotlight %q --namespace %s --values values.yaml --skip-tests %s | kubectl %s -f -",
			s.chart, s.namespace, flags, verb)
	}
	awaitJobs := func() {
		t.Helper()
		s.run(t, "kubectl wait jobs --all --namespace %s --for condition=complete --timeout 5m", s.namespace)
	}
	t.Cleanup(func() { apply("delete --ignore-not-found --wait=false", "") })
	apply("apply", "")
	awaitJobs()
	generated := s.secrets(t)
	if s.ingressPolicy(t) == "" || generated["BUNDLED_POSTGRES_PASSWORD"] == "" {
		t.Fatal("the ingress is open, or Postgres has no password")
	}
	apply("apply", "")

	generated["MCP_GATEWAY_AUTH_SECRET"] = "0123456789abcdef0123456789abcdef"
	apply("apply", "--set auth.gatewaySecret="+generated["MCP_GATEWAY_AUTH_SECRET"])
	awaitJobs()
	s.expectSecrets(t, "three applies", generated)
}
