{{- /* The managed namespaces that last as long as the release. Workspaces' namespaces are the manager's to make. */}}
{{- $namespaces := include "pilotlight.sandboxNamespaces" . | fromYaml }}
{{- range $tenants, $name := set $namespaces "canary" (print .Release.Namespace "-canary") }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  labels:
    {{- include "pilotlight.labels" $ | nindent 4 }}
    mcp.agentarea.io/installation: {{ $.Release.Namespace | quote }}
    mcp.agentarea.io/tenants: {{ $tenants }}
{{- end }}
