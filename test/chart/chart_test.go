// Package chart checks what the Helm chart renders. What the cluster makes of it is left to test/e2e and test/release.
package chart

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	netv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/step"
	"github.com/agentarea/pilotlight/hack/tools"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/testcache"
)

var must = ensure.NoError

const (
	chart = "../../charts/pilotlight"
	// allBundled replaces the stores that lint-values.yaml names.
	allBundled = "bundled.postgres.enabled=true,bundled.redis.enabled=true,bundled.s3.enabled=true,database.url=,sandboxes.s3.bucket=," +
		"images.postgres=r.example/postgres,images.redis=r.example/redis,images.s3=r.example/s3"
)

func template(t *testing.T, set string, flags ...string) (string, error) {
	t.Helper()
	testcache.DependOnCheckout(t)
	clients, err := tools.Clients.Ensure(t.Context(), step.NewReporter(io.Discard, t.TempDir()))
	must(t, err)
	args := []string{
		"template", "pilotlight", chart, "--namespace=team", "--values=" + chart + "/ci/lint-values.yaml", "--set=" + set,
	}
	return command.Runner{}.Output(t.Context(), filepath.Join(clients, "bin/helm"), append(args, flags...)...)
}

func render(t *testing.T, set string, flags ...string) string {
	t.Helper()
	manifest, err := template(t, set, flags...)
	must(t, err)
	return manifest
}

// values returns the flag that passes values in YAML.
func values(t *testing.T, content string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "values.yaml")
	must(t, os.WriteFile(file, []byte(content), 0o600))
	return "--values=" + file
}

// objects returns a manifest's objects of one kind, by name. A field that the kind lacks is an error.
func objects[T any](t *testing.T, manifest, kind string) map[string]T {
	t.Helper()
	found := map[string]T{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return found
		} else if err != nil {
			t.Fatal(err)
		}
		var head metav1.PartialObjectMetadata
		must(t, yaml.Unmarshal(raw, &head))
		if head.Kind == kind {
			var object T
			must(t, yaml.UnmarshalStrict(raw, &object))
			found[head.Name] = object
		}
	}
}

func podOf(t *testing.T, manifest, component string) corev1.PodTemplateSpec {
	t.Helper()
	return objects[appsv1.Deployment](t, manifest, "Deployment")["pilotlight-"+component].Spec.Template
}

// hookPlan is the part of charthook.Plan that these tests read.
type hookPlan struct {
	Generated                []string
	Given                    map[string][]byte
	IngressPolicies          []netv1.NetworkPolicy
	NeedsDefaultStorageClass bool
}

func planOf(t *testing.T, manifest string) (plan hookPlan) {
	t.Helper()
	must(t, json.Unmarshal(objects[corev1.Secret](t, manifest, "Secret")["pilotlight-hook"].Data["plan.json"], &plan))
	return plan
}

// generated stands for what the hook generates under a key.
func generated(key string) string { return "generated-by-the-hook-as-" + key }

// environment is a component's, as the kubelet would make it. A key of an admin's Secret stands as <Secret>/<key>.
func environment(t *testing.T, manifest, component string) map[string]string {
	t.Helper()
	own := map[string]map[string][]byte{
		"pilotlight-values": objects[corev1.Secret](t, manifest, "Secret")["pilotlight-values"].Data,
		"pilotlight":        {},
	}
	for _, key := range planOf(t, manifest).Generated {
		own["pilotlight"][key] = []byte(generated(key))
	}
	env, expansions := map[string]string{}, []string{"$$", "$"}
	for _, entry := range podOf(t, manifest, component).Spec.Containers[0].Env {
		if _, twice := env[entry.Name]; twice {
			t.Errorf("the %s has %s twice", component, entry.Name)
		}
		if entry.ValueFrom == nil {
			env[entry.Name] = strings.NewReplacer(expansions...).Replace(entry.Value)
			continue
		}
		ref := entry.ValueFrom.SecretKeyRef
		data, isOwn := own[ref.Name]
		switch value, there := data[ref.Key]; {
		case !isOwn:
			env[entry.Name] = ref.Name + "/" + ref.Key
		case there:
			env[entry.Name] = string(value)
			expansions = append(expansions, "$("+entry.Name+")", string(value))
		case ref.Optional == nil || !*ref.Optional:
			t.Errorf("the %s needs the key %s, which the Secret %s lacks", component, ref.Key, ref.Name)
		}
	}
	return env
}

func expectSettingsAccepted(t *testing.T, what, manifest string) {
	t.Helper()
	lookup := func(component string) config.Env {
		env := environment(t, manifest, component)
		return func(name string) string { return env[name] }
	}
	_, manager := config.LoadManager(lookup("manager"))
	_, gateway := config.LoadGateway(lookup("gateway"))
	_, webhook := config.LoadWebhook(lookup("webhook"))
	if err := errors.Join(manager, gateway, webhook); err != nil {
		t.Errorf("with %q: %v", what, err)
	}
}

func TestEveryProgramAcceptsTheSettingsThatItIsGiven(t *testing.T) {
	t.Parallel()
	for _, set := range []string{
		"", allBundled, "sandboxes.enabled=false,images.runtime=,images.activation=",
		"serverless.enabled=true,serverless.idleTimeout=90,instances.maxPods=1000000,instances.resources.limits.cpu=2,log.level=debug",
		"tracing.endpoint=http://collector:4318,tracing.sampleRatio=0.5,packages.registry=r.example/team",
		"sandboxes.provider=opensandbox,sandboxes.opensandbox.url=https://os.example,sandboxes.opensandbox.apiKey=key,isolation.sandboxes.internet=true," +
			"images.runtime=,images.activation=,images.opensandbox=r.example/os@sha256:" + strings.Repeat("0", 64),
	} {
		expectSettingsAccepted(t, set, render(t, set))
	}
}

func TestOnlyTheNamedRoutesAreOpened(t *testing.T) {
	t.Parallel()
	manifest := render(t, "auth.unauthenticatedRoutes={instances,files}")
	managerEnv, gatewayEnv := environment(t, manifest, "manager"), environment(t, manifest, "gateway")
	manager, err := config.LoadManager(func(name string) string { return managerEnv[name] })
	must(t, err)
	gateway, err := config.LoadGateway(func(name string) string { return gatewayEnv[name] })
	must(t, err)
	want := config.RouteGroups{Instances: true, Files: true}
	if manager.UnauthenticatedRoutes != want || manager.AllowUnauthenticated || gateway.Door.AllowUnauthenticated {
		t.Errorf("the manager opens %+v (all: %v), and the gateway /mcp: %v",
			manager.UnauthenticatedRoutes, manager.AllowUnauthenticated, gateway.Door.AllowUnauthenticated)
	}
}

func TestVolumesFollowTheirValuesOrTheDefaults(t *testing.T) {
	t.Parallel()
	defaults := config.Volumes{DefaultBytes: 1 << 30, WorkspaceBytes: 20 << 30, WorkspaceCount: 20}
	for set, want := range map[string]config.Volumes{
		"":             defaults,
		"volumes=null": defaults, // as after an upgrade with --reuse-values
		"volumes.storageClass=ssd,volumes.defaultSize=2Gi,volumes.perWorkspace.maxSize=5Gi,volumes.perWorkspace.maxCount=0": {
			StorageClass: "ssd", DefaultBytes: 2 << 30, WorkspaceBytes: 5 << 30,
		},
	} {
		env := environment(t, render(t, set), "manager")
		manager, err := config.LoadManager(func(name string) string { return env[name] })
		must(t, err)
		if got := manager.Instances.Volumes; got != want {
			t.Errorf("with %q the manager has %+v, want %+v", set, got, want)
		}
	}
}

func TestAMistakeIsRefusedByName(t *testing.T) {
	t.Parallel()
	for set, want := range map[string]string{
		"serverles.enabled=true":                                 "'serverles' not allowed",
		"sandboxes.pool.minimum=1":                               "at '/sandboxes/pool': additional properties 'minimum' not allowed",
		"gateway.resources.limit.cpu=1":                          "'limit' not allowed",
		"manager.replicas=two":                                   "at '/manager/replicas'",
		"serverless.idleTimeout=soon":                            "at '/serverless/idleTimeout'",
		"isolation.instances.level=gvisor":                       "one of 'container', 'user-namespace', 'sandboxed'",
		"isolation.instances.level=sandboxed":                    "isolation.instances.runtimeClass must name",
		"auth.gatewaySecret=hunter2":                             "at '/auth/gatewaySecret'",
		"images.manager=https://r.example/manager":               "at '/images/manager'",
		"sandboxes.provider=opensandbox":                         "isolation.sandboxes.internet=true",
		"isolation.canaryAddress=https://example.com":            "at '/isolation/canaryAddress'",
		"caBundle.pem=hunter2":                                   "caBundle.pem must hold certificates",
		"caBundle.existingSecret=a,caBundle.existingConfigMap=b": "caBundle takes only one",
		"manager.extraContainers[0].name=proxy":                  "missing property 'image'",
		`gateway.podLabels.app\.kubernetes\.io/name=x`:           "gateway.podLabels cannot set app.kubernetes.io/name",
		"images.gateway=":                                        "images.gateway is required",
		"database.url=":                                          "or set bundled.postgres.enabled=true",
		"sandboxes.s3.accessKeyID=id":                            "sandboxes.s3.secretAccessKey is required",
		"bundled.postgres.enabled=true,images.postgres=r.e/p":    "bundled.postgres is enabled, and database names another store",
	} {
		_, err := template(t, set)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v; want %q, and no secret", set, err, want)
		}
	}
}

func TestTheSchemaAllowsNoKeyThatTheDefaultsLack(t *testing.T) {
	t.Parallel()
	type schema struct{ Properties map[string]schema }
	var root schema
	var defaults map[string]any
	for name, into := range map[string]any{"values.schema.json": &root, "values.yaml": &defaults} {
		content, err := os.ReadFile(filepath.Join(chart, name))
		must(t, errors.Join(err, yaml.Unmarshal(content, into)))
	}
	delete(root.Properties, "global") // Helm's own
	var compare func(path string, s schema, values map[string]any)
	compare = func(path string, s schema, values map[string]any) {
		for key, property := range s.Properties {
			if _, there := values[key]; !there {
				t.Errorf("values.yaml lacks %s%s", path, key)
			} else if inner, _ := values[key].(map[string]any); len(inner) > 0 {
				compare(path+key+".", property, inner)
			}
		}
	}
	compare("", root, defaults)
}

func TestExistingSecretsTakeThePlaceOfGeneratedOnes(t *testing.T) {
	t.Parallel()
	manifest := render(t, "database.url=,database.existingSecret=db,redis.existingSecret=cache,auth.existingSecret=door,"+
		"secrets.workspaceKeySecret=keys,sandboxes.auth.existingPodTokenSecret=pods,"+
		"secrets.existingSecret=vault,sandboxes.auth.existingSecret=tasks,sandboxes.s3.existingSecret=bucket")
	env := environment(t, manifest, "manager")
	for name, secret := range map[string]string{
		"DATABASE_URL": "db", "REDIS_URL": "cache", "MCP_GATEWAY_AUTH_SECRET": "door", "SECRET_MANAGER_ENCRYPTION_KEY": "vault",
		"SANDBOX_CONTROL_AUTH_SECRET": "tasks", "SANDBOX_FILE_AUTH_SECRET": "tasks", "AWS_SECRET_ACCESS_KEY": "bucket",
		"WORKSPACE_SECRETS_KEY": "keys", "SANDBOX_POD_TOKEN_SECRET": "pods", "DATABASE_LISTEN_URL": "db",
	} {
		if env[name] != secret+"/"+name {
			t.Errorf("%s is %q, want it from the Secret %s", name, env[name], secret)
		}
	}
	if keys := planOf(t, manifest).Generated; len(keys) > 0 {
		t.Errorf("the hook generates %v, which nothing reads", keys)
	}
}

func TestSecretsStayExactAndOnlyInTheSecret(t *testing.T) {
	t.Parallel()
	const secret = `pa$(HOME)"word: #with 32 bytes or more`
	manifest := render(t, "auth.gatewaySecret="+secret)
	if got := environment(t, manifest, "gateway")["MCP_GATEWAY_AUTH_SECRET"]; got != secret || strings.Contains(manifest, "32 bytes or more") {
		t.Errorf("the gateway has the secret %q, or it is in plain text", got)
	}
}

func TestBundledStoresShareTheirPasswordsWithTheManager(t *testing.T) {
	t.Parallel()
	manifest := render(t, allBundled)
	env := environment(t, manifest, "manager")
	for store, setting := range map[string]string{"postgres": "DATABASE_URL", "redis": "REDIS_URL", "s3": "AWS_SECRET_ACCESS_KEY"} {
		set := objects[appsv1.StatefulSet](t, manifest, "StatefulSet")["pilotlight-"+store].Spec
		password := generated(set.Template.Spec.Containers[0].Env[0].ValueFrom.SecretKeyRef.Key)
		if !strings.Contains(env[setting], password) || len(set.VolumeClaimTemplates) != 1 {
			t.Errorf("%s has the password %q and %d volumes; %s is %q", store, password, len(set.VolumeClaimTemplates), setting, env[setting])
		}
	}
}

func TestEveryPodIsRestrictedAndLimited(t *testing.T) {
	t.Parallel()
	manifest := render(t, allBundled+",bundled.persistent=false")
	pods := map[string]corev1.PodSpec{"test": objects[corev1.Pod](t, manifest, "Pod")["pilotlight-test"].Spec}
	for name, deployment := range objects[appsv1.Deployment](t, manifest, "Deployment") {
		pods[name] = deployment.Spec.Template.Spec
	}
	for name, set := range objects[appsv1.StatefulSet](t, manifest, "StatefulSet") {
		pods[name] = set.Spec.Template.Spec
	}
	for _, job := range objects[batchv1.Job](t, manifest, "Job") {
		pods["hook"] = job.Spec.Template.Spec
	}
	if len(pods) != 8 {
		t.Errorf("there are %d kinds of pod, want 8", len(pods))
	}
	for name, pod := range pods {
		for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
			if !*pod.SecurityContext.RunAsNonRoot || !*c.SecurityContext.ReadOnlyRootFilesystem || c.Resources.Limits.Memory().IsZero() {
				t.Errorf("%s/%s may be root, write its image or take any memory", name, c.Name)
			}
		}
		if c := pod.Containers[0]; pod.RestartPolicy != corev1.RestartPolicyNever && (c.StartupProbe == nil || c.LivenessProbe == nil) {
			t.Errorf("%s lacks a probe", name)
		}
	}
}

func TestNoClusterWideRightReachesSecrets(t *testing.T) {
	t.Parallel()
	manifest := render(t, "")
	roles, bindings := objects[rbacv1.ClusterRole](t, manifest, "ClusterRole"), objects[rbacv1.ClusterRoleBinding](t, manifest, "ClusterRoleBinding")
	if len(bindings) != 3 {
		t.Errorf("there are %d ClusterRoleBindings, want the manager's, the webhook's and the hook's", len(bindings))
	}
	for name, binding := range bindings {
		for _, rule := range roles[binding.RoleRef.Name].Rules {
			for _, resource := range rule.Resources {
				// Whoever can make a pod can mount a Secret.
				makesPods := slices.Contains(rule.Verbs, "create") && (resource == "pods" || resource == "services")
				if resource == "secrets" || resource == "*" || strings.HasPrefix(resource, "pods/") || makesPods {
					t.Errorf("%s may %v %s everywhere", name, rule.Verbs, resource)
				}
			}
		}
	}
}
