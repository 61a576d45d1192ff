{{/*
Knative's ingress and activator authenticate nobody, so for any pod that reaches them they are a way around the gateway.
This is a NetworkPolicy that closes such pods to all but Knative and the gateway. Takes
  root       the chart's context
  name       what its name starts with
  namespace
  pods       which pods to close: activator, kourier or ingress
*/}}
{{- define "pilotlight.exclusivePolicy" -}}
{{- $knative := .root.Values.knative -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .name }}-{{ .root.Release.Namespace }}
  namespace: {{ .namespace | quote }}
  labels: {{- include "pilotlight.labels" .root | nindent 4 }}
spec:
  podSelector:
    {{- if eq .pods "activator" }}
    matchLabels: {app: activator}
    {{- else if eq .pods "kourier" }}
    matchLabels: {app: 3scale-kourier-gateway}
    {{- else }}
    # The API server must still reach the admission webhooks that may run beside the ingress.
    matchExpressions:
      - {key: app, operator: NotIn, values: [webhook, net-istio-webhook, istiod]}
    {{- end }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: {{ prepend $knative.ingressNamespaces $knative.namespace | uniq | toJson }}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .root.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "pilotlight.selector" "gateway" | nindent 14 }}
      {{- if eq .pods "activator" }}
      # A Revision's Service leads here. Each ingress has ports of its own.
      ports: [{protocol: TCP, port: 8012}]
      {{- end }}
{{- end }}
