{{- /* Every right that Pilotlight has. confinement.yaml limits the cluster-wide writes to its own namespaces. */}}
{{- $own := .Release.Namespace }}
{{- $canary := printf "%s-canary" $own }}

{{- /* Services are read for the host names in egress.allow, and nodes and ServiceCIDRs for the cluster's ranges. */}}
{{- include "pilotlight.role" (dict "root" . "component" "manager" "rules" (printf `
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
- {apiGroups: [""], resources: [services], verbs: [get]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
- {apiGroups: [serving.knative.dev], resources: [services, revisions], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch, create]}
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  resourceNames: [pilotlight-default-deny, pilotlight-allow, pilotlight-allow-gateway, pilotlight-allow-resolved,
    pilotlight-canary-instances, pilotlight-canary-sandboxes, pilotlight-canary-sandboxes-offline,
    pilotlight-canary-sandboxes-online]
  verbs: [get, update]
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], resourceNames: [pilotlight-workspace], verbs: [list, watch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [pilotlight-workspace-%s], verbs: [bind]}
` $own)) }}
---
# The manager binds this in each workspace's namespace that it makes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pilotlight-workspace-{{ $own }}
  labels: {{- include "pilotlight.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, delete, deletecollection]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create, update, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [serving.knative.dev], resources: [services], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [serving.knative.dev], resources: [revisions], verbs: [delete]}

{{- /* The API server's addresses, which are public on some clusters. The release may be in this namespace too. */}}
{{- include "pilotlight.role" (dict "root" . "component" "manager" "name" "api-server" "namespace" "default" "rules" `
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [list, watch]}
`) }}

{{- /* The Secrets are the pull secrets and the attestation's keys. */}}
{{- include "pilotlight.role" (dict "root" . "component" "manager" "namespace" $own "rules" `
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
`) }}

{{- include "pilotlight.role" (dict "root" . "component" "manager" "namespace" $canary "rules" `
- {apiGroups: [""], resources: [pods], verbs: [get, create]}
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, update]}
`) }}

{{- range include "pilotlight.sandboxNamespaces" . | fromYaml }}
{{- include "pilotlight.role" (dict "root" $ "component" "manager" "namespace" . "rules" `
- {apiGroups: [""], resources: [pods], verbs: [get, create, update, patch]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create, update]}
`) }}
{{- end }}

{{- include "pilotlight.role" (dict "root" . "component" "webhook" "rules" (printf `
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch, create]}
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  resourceNames: [pilotlight-default-deny, pilotlight-allow, pilotlight-allow-gateway]
  verbs: [get, update]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [pilotlight-%s]
  verbs: [get, list, watch, update]
` $own)) }}

{{- include "pilotlight.role" (dict "root" . "component" "webhook" "namespace" $own "rules" `
- {apiGroups: [""], resources: [secrets], resourceNames: [pilotlight-webhook, pilotlight-attestation], verbs: [get, list, watch, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
`) }}

{{- include "pilotlight.role" (dict "root" . "component" "webhook" "namespace" $canary "rules" `
- {apiGroups: [""], resources: [configmaps], resourceNames: [pilotlight-canary, pilotlight-network], verbs: [list, watch]}
`) }}
