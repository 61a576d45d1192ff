{{/* The manager's sandbox settings, as YAML. */}}
{{- define "pilotlight.sandboxSettings" -}}
{{- $sandboxes := .Values.sandboxes }}
SANDBOX_ENABLED: {{ $sandboxes.enabled | quote }}
{{- if $sandboxes.enabled }}
{{- with $sandboxes }}
SANDBOX_PROVIDER: {{ .provider }}
{{- if eq .provider "opensandbox" }}
{{- with .opensandbox }}
{{- if and (eq .egressMode "host-public") (not $.Values.isolation.sandboxes.internet) }}
{{- fail "sandboxes.opensandbox.egressMode is host-public, which leaves the internet open; allow that with isolation.sandboxes.internet=true" }}
{{- end }}
SANDBOX_OPENSANDBOX_URL: {{ required "sandboxes.opensandbox.url is required with that provider" .url | quote }}
SANDBOX_OPENSANDBOX_IMAGE: {{ include "pilotlight.image" (list $ "opensandbox") }}
SANDBOX_OPENSANDBOX_ISOLATION: {{ .isolation }}
SANDBOX_OPENSANDBOX_ALLOW_WEAK_ISOLATION_FOR_DEVELOPMENT: {{ .allowWeakIsolation | quote }}
SANDBOX_OPENSANDBOX_EGRESS_MODE: {{ .egressMode }}
SANDBOX_OPENSANDBOX_CLOSED_ADDRESSES: {{ join "," .closedAddresses | quote }}
SANDBOX_OPENSANDBOX_USE_SERVER_PROXY: {{ .useServerProxy | quote }}
SANDBOX_OPENSANDBOX_SECURE_ACCESS: {{ .secureAccess | quote }}
SANDBOX_OPENSANDBOX_ALLOW_INSECURE: {{ .allowInsecure | quote }}
{{- end }}
{{- else }}
SANDBOX_RUNTIME_IMAGE: {{ include "pilotlight.image" (list $ "runtime") }}
SANDBOX_ACTIVATION_IMAGE: {{ include "pilotlight.image" (list $ "activation") }}
{{- end }}
SANDBOX_POOL_MIN: {{ .pool.min | quote }}
SANDBOX_POOL_MAX: {{ .pool.max | quote }}
SANDBOX_TASK_IDLE_TTL: {{ .idleTTL | quote }}
SANDBOX_TASK_LEASE_TTL: {{ .leaseTTL | quote }}
SANDBOX_SAVE_TIMEOUT: {{ .saveTimeout | quote }}
SANDBOX_TERMINATION_GRACE: {{ .terminationGrace | quote }}
SANDBOX_TASK_RETENTION: {{ .retention | quote }}
SANDBOX_MAX_PER_WORKSPACE: {{ .perWorkspace.sandboxes | quote }}
SANDBOX_MAX_QUEUED_PER_WORKSPACE: {{ .perWorkspace.queuedExecutions | quote }}
SANDBOX_CPU_REQUEST: {{ .resources.requests.cpu | quote }}
SANDBOX_MEMORY_REQUEST: {{ .resources.requests.memory | quote }}
SANDBOX_CPU_LIMIT: {{ .resources.limits.cpu | quote }}
SANDBOX_MEMORY_LIMIT: {{ .resources.limits.memory | quote }}
SANDBOX_POD: {{ toJson .pod | quote }}
{{- with .templates }}
{{- if ne $sandboxes.provider "kubernetes" }}
{{- fail "sandboxes.templates needs the provider kubernetes" }}
{{- else if hasKey . "base" }}
{{- fail "sandboxes.templates cannot have base, which is images.runtime with sandboxes.resources and sandboxes.pool" }}
{{- end }}
SANDBOX_TEMPLATES: {{ toJson . | quote }}
{{- end }}
SANDBOX_MAX_TIMEOUT: {{ .maxTimeout | quote }}
{{- if include "pilotlight.listenerEnabled" $ }}
SANDBOX_LISTENER_PORT: "8002"
SANDBOX_DOMAIN: {{ include "pilotlight.sandboxDomain" $ | quote }}
SANDBOX_PUBLIC_PORTS: {{ (.listener).publicPorts | quote }}
{{- end }}
{{- if $.Values.bundled.s3.enabled }}
SANDBOX_WORKSPACE_S3_BUCKET: workspaces
SANDBOX_WORKSPACE_S3_ENDPOINT: http://pilotlight-s3.{{ $.Release.Namespace }}.svc:8333
{{- else }}
SANDBOX_WORKSPACE_S3_BUCKET: {{ required "sandboxes.s3.bucket is required; or set bundled.s3.enabled=true or sandboxes.enabled=false" .s3.bucket | quote }}
SANDBOX_WORKSPACE_S3_ENDPOINT: {{ .s3.endpoint | quote }}
{{- end }}
SANDBOX_WORKSPACE_PUBLISH: {{ .publish | quote }}
SANDBOX_WORKSPACE_S3_PREFIX: {{ .s3.prefix | quote }}
SANDBOX_WORKSPACE_S3_REGION: {{ .s3.region | quote }}
SANDBOX_WORKSPACE_S3_FORCE_PATH_STYLE: {{ .s3.forcePathStyle | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Anything but empty if the manager has its sandbox listener. An upgrade with --reuse-values may lack its values. */}}
{{- define "pilotlight.listenerEnabled" -}}
{{- if and .Values.sandboxes.enabled (dig "enabled" true (.Values.sandboxes.listener | default dict)) }}true{{ end }}
{{- end }}

{{/* The domain of sandboxes' ports, which may be empty. Their pages could set cookies for any host in it. */}}
{{- define "pilotlight.sandboxDomain" -}}
{{- with (.Values.sandboxes.listener).domain }}
{{- $host := splitList ":" . | first | lower }}
{{- range list ($.Values.external).url $.Values.publicURL | compact }}
{{- if hasSuffix (print "." $host) (print "." (urlParse .).hostname | lower) }}
{{- fail (printf "sandboxes.listener.domain: the API's address %s is in %s; give sandboxes a domain of their own" . $host) }}
{{- end }}
{{- end }}
{{- lower . }}
{{- end }}
{{- end }}

{{/* The namespaces of sandboxes by their kind of tenant, as YAML. Package internal/labels names them too. */}}
{{- define "pilotlight.sandboxNamespaces" -}}
{{- if .Values.sandboxes.enabled }}
sandboxes: {{ .Release.Namespace }}-sandboxes
sandboxes-offline: {{ trunc 45 .Release.Namespace }}-sandboxes-offline
sandboxes-online: {{ trunc 45 .Release.Namespace }}-sandboxes-online
{{- end }}
{{- end }}
