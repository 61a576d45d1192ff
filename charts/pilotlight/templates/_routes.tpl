{{/*
The Ingress and the HTTPRoute that lead one host to a Service, each if it is enabled. Takes
  root           the chart's context
  values, path   the values that hold `ingress` and `httpRoute`, and where they are
  name, host     of both objects
  service, port  their backend
*/}}
{{- define "pilotlight.routes" -}}
{{- if (.values.ingress).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "pilotlight.labels" .root | nindent 4 }}
  {{- with .values.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ .service }}, port: {number: {{ .port }}}}
{{- end }}
{{- if (.values.httpRoute).enabled }}
{{- if not .values.httpRoute.parentRefs }}
{{- fail (printf "%s.httpRoute.parentRefs must name the HTTPS listener of a Gateway" .path) }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "pilotlight.labels" .root | nindent 4 }}
  {{- with .values.httpRoute.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs: {{ toJson .values.httpRoute.parentRefs }}
  hostnames: [{{ quote .host }}]
  rules:
    - backendRefs: [{name: {{ .service }}, port: {{ .port }}}]
      # Streams last for days, and Pilotlight limits calls itself.
      timeouts: {request: 0s}
{{- end }}
{{- end }}
