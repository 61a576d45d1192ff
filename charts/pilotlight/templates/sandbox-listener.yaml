{{- $listener := .Values.sandboxes.listener | default dict }}
{{- $routed := or ($listener.ingress).enabled ($listener.httpRoute).enabled }}
{{- if include "pilotlight.listenerEnabled" . }}
# The way into sandboxes: their processes, files and ports. It serves nothing of the API.
apiVersion: v1
kind: Service
metadata:
  name: pilotlight-sandboxes
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pilotlight.labels" . | nindent 4 }}
  {{- with ($listener.service).annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ ($listener.service).type | default "ClusterIP" }}
  selector: {{- include "pilotlight.selector" "manager" | nindent 4 }}
  ports:
    - {name: http, port: 8002, targetPort: sandboxes}
{{- with $listener.allowFrom }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pilotlight-sandbox-listener
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "pilotlight.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "pilotlight.selector" "manager" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson . }}
      ports: [{port: 8002}]
    # A policy closes every port of the pods that it selects, so the manager's others are opened again.
    - from:
        - podSelector:
            matchLabels: {{- include "pilotlight.selector" "gateway" | nindent 14 }}
      ports: [{port: 8000}]
    - ports: [{port: 9090}]
{{- end }}
{{- if $routed }}
{{- $domain := include "pilotlight.sandboxDomain" . | required "sandboxes.listener.domain is required by its ingress and its httpRoute" }}
{{- include "pilotlight.routes" (dict "root" . "values" $listener "path" "sandboxes.listener" "name" "pilotlight-sandboxes"
  "host" (print "*." (splitList ":" $domain | first)) "service" "pilotlight-sandboxes" "port" 8002) }}
{{- end }}
{{- else if and $routed .Values.sandboxes.enabled }}
{{- fail "sandboxes.listener.ingress and sandboxes.listener.httpRoute need sandboxes.listener.enabled" }}
{{- end }}
