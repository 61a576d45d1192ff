{{- $instances := .Values.instances }}
{{- $packages := .Values.packages }}
{{- $settings := merge
  (include "pilotlight.sharedSettings" . | fromYaml)
  (include "pilotlight.isolationSettings" . | fromYaml)
  (include "pilotlight.sandboxSettings" . | fromYaml)
  (dict
  "KUBERNETES_NAMESPACE" .Release.Namespace
  "SHUTDOWN_TIMEOUT" (printf "%ds" (int .Values.shutdownSeconds))
  "GATEWAY_PUBLIC_URL" .Values.publicURL
  "MCP_IDLE_TIMEOUT" (ternary .Values.serverless.idleTimeout "0" .Values.serverless.enabled)
  "MCP_CALL_TIMEOUT" $instances.callTimeout
  "MCP_BRIDGE_IMAGE" (include "pilotlight.image" (list . "bridge") | trimAll "\"")
  "KUBERNETES_IMAGE_PULL_SECRETS" (join "," .Values.imagePullSecrets)
  "REGISTRY_CLOUD_LOGIN" .Values.cloudRegistryLogin
  "ISOLATION_CANARY_ADDRESS" .Values.isolation.canaryAddress
  "KUBERNETES_INSTANCE_POD" (toJson $instances.pod)
  "KUBERNETES_DEFAULT_CPU_REQUEST" $instances.resources.requests.cpu
  "KUBERNETES_DEFAULT_MEMORY_REQUEST" $instances.resources.requests.memory
  "DEFAULT_CPU_LIMIT" $instances.resources.limits.cpu
  "DEFAULT_MEMORY_LIMIT" $instances.resources.limits.memory
  "NPM_MIRROR_URL" .Values.mirrors.npm
  "PYPI_MIRROR_URL" .Values.mirrors.pypi
  "CONTAINER_NAME_PREFIX" $instances.namePrefix
  "CONTAINER_MANAGED_BY_LABEL" $instances.managedBy
  "ROLLOUT_PER_MINUTE" $instances.rollout.perMinute
  "ROLLOUT_BURST" $instances.rollout.burst
  "PACKAGE_REGISTRY" $packages.registry
  "PACKAGE_REGISTRY_SECRET" $packages.pushSecret
  "PACKAGE_REGISTRY_PLAIN_HTTP" $packages.plainHTTP
  "PACKAGE_INSTALL_CONCURRENCY" $packages.concurrency
  "PACKAGE_INSTALL_TIMEOUT" $packages.timeout
  "PACKAGE_MAX_SIZE" $packages.maxSize
) }}
{{- /* An upgrade with --reuse-values may lack these. */}}
{{- $volumes := .Values.volumes | default dict }}
{{- $_ := set $settings "VOLUME_STORAGE_CLASS" $volumes.storageClass }}
{{- $_ := set $settings "VOLUME_DEFAULT_SIZE" $volumes.defaultSize }}
{{- $_ := set $settings "VOLUME_WORKSPACE_MAX_SIZE" ($volumes.perWorkspace).maxSize }}
{{- $_ := set $settings "VOLUME_WORKSPACE_MAX_COUNT" ($volumes.perWorkspace).maxCount }}
{{- $_ := set $settings "MAX_KNATIVE_SERVICES" ($instances.hibernation).maxServices }}
{{- $_ := set $settings "HIBERNATE_AFTER" ($instances.hibernation).after }}
{{- $_ := set $settings "WORKSPACE_MAX_PODS" ($instances.perWorkspace).maxPods }}
{{- $_ := set $settings "WORKSPACE_MAX_INSTANCES" ($instances.perWorkspace).maxInstances }}
{{- with ($instances.perWorkspace).overrides }}
{{- $_ := set $settings "WORKSPACE_CAP_OVERRIDES" (toJson .) }}
{{- end }}
{{- with $instances.allowed }}
{{- if .enforced }}
{{- /* The comma keeps an empty list set. */}}
{{- $_ := set $settings "MCP_ALLOWED_IMAGE_REPOSITORIES" (printf "%s," (join "," .images)) }}
{{- $_ := set $settings "MCP_ALLOWED_COMMAND_PACKAGES" (printf "%s," (join "," .commands)) }}
{{- end }}
{{- end }}
{{- $secretEnv := print (include "pilotlight.secretEnv" .) (include "pilotlight.sandboxSecretEnv" .) }}
{{- include "pilotlight.component" (dict "root" . "name" "manager" "settings" $settings "secretEnv" $secretEnv "apiAccess" true) }}
---
apiVersion: v1
kind: Service
metadata:
  name: pilotlight-manager
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "pilotlight.labels" . | nindent 4 }}
spec:
  selector: {{- include "pilotlight.selector" "manager" | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
