{{- $kinds := list "instances" "sandboxes" "canary" "sandboxes-offline" "sandboxes-online" }}
{{- /* AKS would add to each selector, and Helm 4's next apply would conflict with that. Ours match none of its namespaces. */}}
{{- $annotations := dict "admissions.enforcer/disabled" "true" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: pilotlight-{{ .Release.Namespace }}
  labels: {{- include "pilotlight.labels" . | nindent 4 }}
  annotations: {{ toJson $annotations }}
webhooks:
  {{- range $kinds }}
  - {{ include "pilotlight.admission" (dict "root" $ "verb" "mutate" "tenants" .) | indent 4 | trim }}
    sideEffects: None
    # What a later webhook adds is confined and attested too.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: pilotlight-{{ .Release.Namespace }}
  labels: {{- include "pilotlight.labels" . | nindent 4 }}
  annotations: {{ toJson $annotations }}
webhooks:
  {{- range $kinds }}
  - {{ include "pilotlight.admission" (dict "root" $ "verb" "validate" "tenants" .) | indent 4 | trim }}
    # It writes the namespace's NetworkPolicies.
    sideEffects: NoneOnDryRun
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        # A status update can change labels and annotations too.
        resources: [pods, pods/ephemeralcontainers, pods/resize, pods/status]
    # Other updates skip the webhook, so running pods are managed as usual while it is down.
    matchConditions:
      - name: touches-what-is-guarded
        expression: >-
          request.operation == 'CREATE' ||
          (request.?subResource.orValue('') != 'status' && object.spec != oldObject.spec) ||
          ['mcp.agentarea.io/workspace-id', 'mcp.agentarea.io/task-id', 'mcp.agentarea.io/isolation-attestation',
          'mcp.agentarea.io/profile', 'k8s.v1.cni.cncf.io/networks', 'v1.multus-cni.io/default-network'].exists(key,
          object.metadata.?labels[?key] != oldObject.metadata.?labels[?key] ||
          object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
  {{- end }}
