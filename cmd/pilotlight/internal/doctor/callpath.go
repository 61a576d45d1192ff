package doctor

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
)

// callPath checks the way in which the gateway calls instances against Knative's TLS and its networking layer.
func (e exam) callPath(config knativeConfig, all []appsv1.Deployment) (findings []Finding) {
	const (
		tls     = check("knative tls")
		retries = check("ingress retries")
		trustCA = "put the CA of Knative's cluster-local issuer in the chart's caBundle"
	)
	gateway := e.gateway(all)
	pod := &gateway.Spec.Template.Spec
	byRoute := hasVariable(pod, "KNATIVE_CALL_PATH", "route")
	enabled := func(key string) bool { return strings.EqualFold(config.get("config-network", key), "enabled") }
	// Only this one makes a Service's address https. The other is between Knative's own pods.
	addressTLS := enabled("cluster-local-domain-tls")
	internalTLS := enabled("system-internal-tls") || config.get("config-network", "internal-encryption") == "true"

	switch {
	case addressTLS && byRoute && !setsVariable(gateway, "SSL_CERT_DIR") && !setsVariable(gateway, "SSL_CERT_FILE"):
		findings = append(findings, tls.fail(
			"cluster-local-domain-tls is on, and the gateway has no CA for it, so every call fails", trustCA))
	case (addressTLS || internalTLS) && !setsVariable(gateway, "KNATIVE_CALL_PATH"):
		fix := "set the chart's knative.callPath to revision to accept that, or else to route"
		if addressTLS {
			fix += ", and " + trustCA
		}
		findings = append(findings, tls.warn(
			"Knative encrypts its traffic, but the gateway's calls straight to a Revision are plain HTTP", fix))
	}
	if config.layer() == "contour" && byRoute {
		findings = append(findings, retries.warn(
			"calls pass Contour, which repeats a request after a reset or a 503, so a tool can run more than once",
			"set the chart's knative.callPath to revision"))
	}
	return findings
}

// gateway returns an empty Deployment if there is none, as before an install.
func (e exam) gateway(all []appsv1.Deployment) *appsv1.Deployment {
	n := slices.IndexFunc(all, func(d appsv1.Deployment) bool {
		return e.found != nil && d.Namespace == e.found.Namespace && d.Name == "pilotlight-gateway"
	})
	if n < 0 {
		return &appsv1.Deployment{}
	}
	return &all[n]
}
