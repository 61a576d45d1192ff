package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const installKnative = "https://knative.dev/docs/install/"

// placementFields are the fields of the chart's instances.pod that Knative allows only with a flag.
var placementFields = []string{"affinity", "nodeSelector", "priorityClassName", "tolerations"}

func (e exam) knative(ctx context.Context) (findings []Finding) {
	const c = check("knative")
	if _, err := e.kube.Discovery().ServerResourcesForGroupVersion("serving.knative.dev/v1"); apierrors.IsNotFound(err) {
		return []Finding{c.fail("Knative Serving is not installed",
			"install it with a networking layer: "+installKnative)}
	}
	all, err := e.kube.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return []Finding{c.unread(err)}
	}
	namespace := cmp.Or(e.setting("KNATIVE_NAMESPACE"), "knative-serving")
	activators := slices.DeleteFunc(slices.Clone(all.Items), func(d appsv1.Deployment) bool { return d.Name != "activator" })
	if len(activators) > 0 && !slices.ContainsFunc(activators, func(d appsv1.Deployment) bool { return d.Namespace == namespace }) {
		actual := activators[0].Namespace
		fix := "set the chart's knative.namespace to " + actual
		if e.found != nil {
			detail := fmt.Sprintf("Knative runs in %s, but the policies admit it from %s", actual, namespace)
			return []Finding{c.fail(detail, fix)}
		}
		findings = append(findings, c.warn(fmt.Sprintf("Knative runs in %s, and not in %s", actual, namespace), fix))
		namespace = actual
	}
	findings = append(findings, e.deployments(ctx, c, namespace, "controller", "webhook", "autoscaler", "activator")...)

	maps, err := e.kube.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return append(findings, check("knative flags").unread(err))
	}
	config := knativeConfig{namespace: namespace, data: map[string]map[string]string{}}
	for _, m := range maps.Items {
		config.data[m.Name] = m.Data
	}
	return slices.Concat(findings, e.ingress(ctx, config, all.Items), e.flags(config), e.callPath(config, all.Items))
}

// knativeConfig is the content of Knative's ConfigMaps.
type knativeConfig struct {
	namespace string
	data      map[string]map[string]string
}

func (k knativeConfig) get(configMap, key string) string {
	return strings.TrimSpace(k.data[configMap][key])
}

// patch returns the command that sets a key.
func (k knativeConfig) patch(configMap, key, value string) string {
	return fmt.Sprintf(`kubectl patch configmap %s --namespace %s --type merge --patch '{"data":{%q:%q}}'`,
		configMap, k.namespace, key, value)
}

func (k knativeConfig) ingressClass() string {
	return cmp.Or(k.get("config-network", "ingress-class"), k.get("config-network", "ingress.class"),
		"istio.ingress.networking.knative.dev")
}

// layer is the networking layer's name, such as kourier.
func (k knativeConfig) layer() string {
	layer, _, _ := strings.Cut(k.ingressClass(), ".")
	return layer
}

func (e exam) flags(config knativeConfig) (findings []Finding) {
	const c = check("knative flags")
	if on, err := strconv.ParseBool(config.get("config-autoscaler", "enable-scale-to-zero")); err == nil && !on {
		findings = append(findings, c.fail("enable-scale-to-zero is false, so no instance can sleep",
			config.patch("config-autoscaler", "enable-scale-to-zero", "true")))
	}

	// 600 s is the default of both.
	call, badCall := time.ParseDuration(cmp.Or(e.setting("MCP_CALL_TIMEOUT"), "600s"))
	longest, badLongest := strconv.Atoi(cmp.Or(config.get("config-defaults", "max-revision-timeout-seconds"), "600"))
	if seconds := int(call.Seconds()); badCall == nil && badLongest == nil && longest < seconds {
		findings = append(findings, c.fail(
			fmt.Sprintf("max-revision-timeout-seconds is %d, below instances.callTimeout (%v), so Knative refuses every instance", longest, call),
			config.patch("config-defaults", "max-revision-timeout-seconds", strconv.Itoa(seconds))))
	}

	var placement map[string]any
	_ = yaml.Unmarshal([]byte(e.setting("KUBERNETES_INSTANCE_POD")), &placement) // The manager reports one that is malformed.
	var off []string
	for _, field := range placementFields {
		flag := "kubernetes.podspec-" + strings.ToLower(field)
		if slices.Contains([]string{"enabled", "allowed"}, strings.ToLower(config.get("config-features", flag))) {
			continue
		}
		off = append(off, field)
		if !isEmpty(placement[field]) {
			findings = append(findings, c.fail(fmt.Sprintf("%s is off, but instances.pod has %s", flag, field),
				config.patch("config-features", flag, "enabled")))
		}
	}
	switch {
	case len(findings) > 0:
		return findings
	case len(off) > 0:
		return []Finding{c.ok("instances can sleep; %s in instances.pod would need a flag", strings.Join(off, ", "))}
	}
	return []Finding{c.ok("instances can sleep, and can be placed")}
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == ""
}
