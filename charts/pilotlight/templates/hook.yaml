{{- /*
A Job for all that depends on what the cluster already has, so that the chart renders the same anywhere.
Package cmd/manager/internal/charthook carries out its plan.
*/}}
{{- $values := .Values }}
{{- $own := .Release.Namespace }}
{{- $bundled := $values.bundled }}
{{- $policies := list }}
{{- if $values.knative.exclusive }}
{{- range without $values.knative.ingressNamespaces $values.knative.namespace | uniq }}
{{- $policy := include "pilotlight.exclusivePolicy" (dict "root" $ "name" "pilotlight-exclusive" "namespace" . "pods" "ingress") }}
{{- $policies = append $policies (fromYaml $policy) }}
{{- end }}
{{- end }}
{{- $hasStores := or $bundled.postgres.enabled $bundled.redis.enabled $bundled.s3.enabled }}
{{- $plan := dict
  "release" .Release.Name
  "namespace" $own
  "knativeNamespace" $values.knative.namespace
  "revision" .Release.Revision
  "generated" (include "pilotlight.generatedSecrets" . | fromYaml | keys | sortAlpha)
  "ingressPolicies" $policies
  "needsDefaultStorageClass" (and $hasStores $bundled.persistent (not $bundled.storageClass))
}}

{{- $events := "pre-install,pre-upgrade,pre-rollback" }}
{{- if $policies }}
{{- /* The object that owns the policies exists only after the install. */}}
{{- $events = print $events ",post-install" }}
{{- end }}
{{- $labels := include "pilotlight.labels" . | fromYaml }}
{{- $hook := dict "helm.sh/hook" $events "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $name := printf "pilotlight-hook-%s" $own }}
{{- $clusterWide := dict "name" $name "labels" $labels "annotations" $hook }}
{{- $namespaced := merge (dict "name" "pilotlight-hook" "namespace" $own) $clusterWide -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $namespaced }}
---
apiVersion: v1
kind: Secret
metadata: {{ toJson $namespaced }}
data:
  plan.json: {{ merge (dict "given" (include "pilotlight.givenSecrets" . | fromYaml)) $plan | toJson | b64enc }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $namespaced }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [pilotlight, pilotlight-spare], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $namespaced }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pilotlight-hook}
subjects:
  - {kind: ServiceAccount, name: pilotlight-hook, namespace: {{ $own | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $clusterWide }}
rules:
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [pilotlight-workspace-{{ $own }}], verbs: [get]}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [pilotlight-exclusive-{{ $own }}]
    verbs: [list, delete{{ if $policies }}, create, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $clusterWide }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: pilotlight-hook, namespace: {{ $own | quote }}}
---
{{- /* kubectl apply knows no hooks, and cannot change a Job. So the name is a hash of the Job's work. */}}
{{- $pod := include "pilotlight.hookPod" . }}
{{- $work := print $pod (toJson $plan) (include "pilotlight.secretsChecksum" .) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: pilotlight-hook-{{ sha256sum $work | trunc 8 }}
  namespace: {{ $own | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 600
  template: {{- $pod | nindent 4 }}

{{- /* The Job's pod. It takes the manager's placement, so it runs on the same nodes. */}}
{{- define "pilotlight.hookPod" -}}
{{- $manager := .Values.manager -}}
metadata:
  # A mesh's proxy would keep the Job from ending.
  {{- $labels := merge (include "pilotlight.selector" "hook" | fromYaml) (dict "sidecar.istio.io/inject" "false") }}
  labels: {{- merge $labels ($manager.podLabels | default dict) | toYaml | nindent 4 }}
  annotations: {linkerd.io/inject: disabled}
spec:
  restartPolicy: Never
  serviceAccountName: pilotlight-hook
  {{- include "pilotlight.podBasics" . | nindent 2 }}
  {{- range $key, $value := pick $manager "nodeSelector" "tolerations" "priorityClassName" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- with ($manager.affinity).nodeAffinity }}
  affinity: {nodeAffinity: {{ toJson . }}}
  {{- end }}
  containers:
    - name: hook
      image: {{ include "pilotlight.image" (list . "manager") }}
      args: [chart-hook, /etc/pilotlight/hook/plan.json]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
      securityContext: {{ include "pilotlight.containerSecurity" . }}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: plan, mountPath: /etc/pilotlight/hook, readOnly: true}
  volumes:
    - {name: plan, secret: {secretName: pilotlight-hook}}
{{- end }}
