{{- if include "pilotlight.externalEnabled" . }}
{{- $external := .Values.external }}
# The address for keys, logins' tokens and token URLs. It may face the internet.
apiVersion: v1
kind: Service
metadata:
  name: pilotlight-external
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pilotlight.labels" . | nindent 4 }}
  {{- with ($external.service).annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ ($external.service).type | default "ClusterIP" }}
  selector: {{- include "pilotlight.selector" "gateway" | nindent 4 }}
  ports:
    - {name: http, port: 8001, targetPort: external}
{{- if or ($external.ingress).enabled ($external.httpRoute).enabled }}
{{- include "pilotlight.routes" (dict "root" . "values" $external "path" "external" "name" "pilotlight"
  "host" (include "pilotlight.externalHost" .) "service" "pilotlight-external" "port" 8001) }}
{{- end }}
{{- end }}
