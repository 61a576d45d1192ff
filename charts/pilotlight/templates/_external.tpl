{{/* An upgrade with --reuse-values may lack any of the values that this file and external.yaml read. */}}

{{/* "true" if the gateway has its external listener, and otherwise empty. */}}
{{- define "pilotlight.externalEnabled" -}}
{{- $external := .Values.external | default dict }}
{{- if or $external.enabled ($external.ingress).enabled ($external.httpRoute).enabled }}true{{ end }}
{{- end }}

{{/* Where the holders of keys and tokens reach the gateway. It may be empty. */}}
{{- define "pilotlight.externalURL" -}}
{{- (.Values.external).url | default .Values.publicURL }}
{{- end }}

{{/* The host that an Ingress or an HTTPRoute serves. */}}
{{- define "pilotlight.externalHost" -}}
{{- $url := include "pilotlight.externalURL" . | lower }}
{{- if not (regexMatch "^https://[a-z0-9][-a-z0-9.]*(:[0-9]+)?/?$" $url) }}
{{- fail "external.url must be https://HOST, with no path, for external.ingress and external.httpRoute" }}
{{- end }}
{{- (urlParse $url).hostname }}
{{- end }}

{{/* The settings of the OIDC provider, as YAML. What the schema cannot say clearly is checked here. */}}
{{- define "pilotlight.loginSettings" -}}
{{- $url := include "pilotlight.externalURL" . }}
{{- $oidc := .Values.auth.oidc | default dict -}}
GATEWAY_EXTERNAL_URL: {{ quote $url }}
{{- if $oidc.issuer }}
{{- if not $url }}
{{- fail "auth.oidc.issuer needs external.url, the address that clients use" }}
{{- else if not $oidc.grants }}
{{- fail "auth.oidc.issuer needs auth.oidc.grants, or nobody who logs in could do anything" }}
{{- end }}
{{- range $n, $grant := $oidc.grants }}
{{- if eq (empty .workspace) (empty .workspaceClaim) }}
{{- fail (printf "auth.oidc.grants[%d] needs either workspace or workspaceClaim" $n) }}
{{- else if and (not .value) (or .claim .workspace) }}
{{- fail (printf "auth.oidc.grants[%d].value is required; for everybody, give the claim sub and the value '*'" $n) }}
{{- else if and (eq (toString .role) "admin") (or .instances .tools .denyTools .readOnly .methods .callsPerMinute) }}
{{- fail (printf "auth.oidc.grants[%d]: an admin takes no rules and no rate, since it could make itself a key without them" $n) }}
{{- end }}
{{- end }}
OIDC_ISSUER: {{ quote $oidc.issuer }}
OIDC_AUDIENCES: {{ join "," $oidc.audiences | quote }}
OIDC_REQUIRED_SCOPES: {{ join "," $oidc.requiredScopes | quote }}
OIDC_SCOPES: {{ join "," $oidc.scopes | quote }}
OIDC_GRANTS: {{ toJson $oidc.grants | quote }}
{{- else if or $oidc.audiences $oidc.requiredScopes $oidc.scopes $oidc.grants }}
{{- fail "auth.oidc.issuer is required by the other values of auth.oidc" }}
{{- end }}
{{- end }}
