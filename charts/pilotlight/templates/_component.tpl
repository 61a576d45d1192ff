{{/*
One of Pilotlight's programs: its ServiceAccount, Deployment and disruption budget. Takes
  root       the chart's context
  name       the component, which is also its key in the values and in `images`
  settings   a map of its settings
  secretEnv  env entries that come from Secrets, as YAML
  apiAccess  whether it talks to Kubernetes
An upgrade with --reuse-values may lack any value that the first release did not have.
*/}}
{{- define "pilotlight.component" -}}
{{- $values := .root.Values }}
{{- $own := get $values .name }}
{{- $settings := mergeOverwrite (dict "LOG_LEVEL" $values.log.level "LOG_FORMAT" $values.log.format) .settings }}
{{- /* The webhook has no stores, and no long requests. */}}
{{- $serves := ne .name "webhook" }}
{{- $annotations := merge (dict) $own.podAnnotations }}
{{- if $serves }}
{{- $_ := set $annotations "checksum/secrets" (include "pilotlight.secretsChecksum" .root) }}
{{- end }}

{{- $volumes := list }}
{{- $mounts := list }}
{{- if eq .name "manager" }}
{{- /* Large workspace files are spooled here. */}}
{{- $volumes = append $volumes (dict "name" "tmp" "emptyDir" (dict "sizeLimit" "2Gi")) }}
{{- $mounts = append $mounts (dict "name" "tmp" "mountPath" "/tmp") }}
{{- end }}
{{- with include "pilotlight.caBundleVolume" .root | fromYaml }}
{{- $volumes = append $volumes . }}
{{- $mounts = append $mounts (dict "name" .name "mountPath" "/etc/pilotlight/ca" "readOnly" true) }}
{{- $_ := set $settings "SSL_CERT_DIR" "/etc/ssl/certs:/etc/pilotlight/ca" }}
{{- end }}
{{- with ($values.caBundle).pem }}
{{- $_ := set $annotations "checksum/ca-bundle" (sha256sum .) }}
{{- end }}

{{- /* Server-side apply refuses a name that comes twice, so an entry of extraEnv takes the place of ours. */}}
{{- $extraEnv := $own.extraEnv | default list }}
{{- $replaced := dict }}
{{- range $extraEnv }}
{{- $_ := set $replaced .name true }}
{{- end }}
{{- $env := list }}
{{- range print (include "pilotlight.env" (mergeOverwrite $settings $own.env)) .secretEnv | fromYamlArray }}
{{- if not (hasKey $replaced .name) }}
{{- $env = append $env . }}
{{- end }}
{{- end }}

{{- $selector := include "pilotlight.selector" .name | fromYaml }}
{{- range keys $selector }}
{{- if hasKey ($own.podLabels | default dict) . }}
{{- fail (printf "%s.podLabels cannot set %s, by which Services and policies find the pods" $.name .) }}
{{- end }}
{{- end }}
{{- $overNodes := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
{{- $awaitsPostgres := and $serves $values.bundled.postgres.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pilotlight-{{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "pilotlight.labels" .root | nindent 4 }}
  {{- with $own.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: {{ .apiAccess }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pilotlight-{{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "pilotlight.labels" .root | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {{- include "pilotlight.selector" .name | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $selector ($own.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: pilotlight-{{ .name }}
      # A Service's full name needs no search list, and a lost packet should cost 2 s rather than 5.
      dnsConfig:
        options: [{name: ndots, value: "3"}, {name: timeout, value: "2"}, {name: attempts, value: "4"}]
      terminationGracePeriodSeconds: {{ ternary (add $values.drainSeconds 10) 30 $serves }}
      {{- include "pilotlight.podBasics" .root | nindent 6 }}
      topologySpreadConstraints:
        {{- range $own.topologySpreadConstraints | default (list $overNodes) }}
        {{- $labelSelector := .labelSelector | default (dict "matchLabels" $selector) }}
        - {{ set (deepCopy .) "labelSelector" $labelSelector | toJson }}
        {{- end }}
      {{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- if or $own.extraContainers $awaitsPostgres }}
      initContainers:
        {{- /* As native sidecars, they start before the program and stop only after it has drained. */}}
        {{- range $own.extraContainers }}
        - {{ set (deepCopy .) "restartPolicy" "Always" | toJson }}
        {{- end }}
        {{- if $awaitsPostgres }}
        # The program would exit while Postgres starts, and the kubelet would wait ever longer to try again.
        - name: await-postgres
          image: {{ include "pilotlight.image" (list .root "bridge") }}
          command: [bash, -c, "until nc -w 2 pilotlight-postgres 5432 -e true; do sleep 1; done"]
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext: {{ include "pilotlight.containerSecurity" . }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ .name }}
          image: {{ include "pilotlight.image" (list .root .name) }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9090}
            {{- with $settings.EXTERNAL_PORT }}
            - {name: external, containerPort: {{ . }}}
            {{- end }}
            {{- with $settings.SANDBOX_LISTENER_PORT }}
            - {name: sandboxes, containerPort: {{ . }}}
            {{- end }}
          env: {{- concat $env $extraEnv | toYaml | nindent 12 }}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Endpoints take a moment to drop a stopping pod.
            preStop:
              sleep: {seconds: 3}
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext: {{ include "pilotlight.containerSecurity" . }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with concat $mounts ($own.extraVolumeMounts | default list) }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with concat $volumes ($own.extraVolumes | default list) }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pilotlight-{{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "pilotlight.labels" .root | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "pilotlight.selector" .name | nindent 6 }}
{{- end }}

{{/* The volume that holds caBundle as ca.crt, as YAML, or nothing. */}}
{{- define "pilotlight.caBundleVolume" -}}
{{- with .Values.caBundle }}
{{- if gt (list .pem .existingConfigMap .existingSecret | compact | len) 1 }}
{{- fail "caBundle takes only one of pem, existingConfigMap and existingSecret" }}
{{- end }}
{{- $items := list (dict "key" (.key | default "ca.crt") "path" "ca.crt") | toJson }}
{{- if .pem }}
{name: ca-bundle, configMap: {name: pilotlight-ca-bundle}}
{{- else if .existingConfigMap }}
{name: ca-bundle, configMap: {name: {{ .existingConfigMap | quote }}, items: {{ $items }}}}
{{- else if .existingSecret }}
{name: ca-bundle, secret: {secretName: {{ .existingSecret | quote }}, items: {{ $items }}}}
{{- end }}
{{- end }}
{{- end }}
