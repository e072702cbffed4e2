{{/* Each of these takes (list $ COMPONENT). */}}

{{- define "podbay.selector" -}}
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "podbay.labels" -}}
app.kubernetes.io/name: podbay
{{ include "podbay.selector" . }}
{{- end }}

{{- define "podbay.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
labels: {{- include "podbay.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list $ UID). */}}
{{- define "podbay.pod" -}}
{{- $values := (first .).Values -}}
enableServiceLinks: false # their names would look like Podbay's settings
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
{{- with $values.images.pullSecret }}
imagePullSecrets: [{name: {{ quote . }}}]
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The rest take $. */}}

{{- define "podbay.container" -}}
imagePullPolicy: IfNotPresent
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "podbay.secret" -}}
{{ .Values.existingSecret | default (printf "%s-secrets" .Release.Name) }}
{{- end }}

{{/* The services that are reached without TLS, within the namespace. */}}
{{- define "podbay.plaintextHosts" -}}
{{ .Release.Name }}-web {{ .Release.Name }}-postgresql {{ .Release.Name }}-redis
{{- end }}

{{- define "podbay.heartbeatProbes" -}}
readinessProbe: {exec: {command: [healthy]}, periodSeconds: 5, timeoutSeconds: 5}
# Patient, as the heartbeat also stops while the database or Kubernetes' API is away.
livenessProbe: {exec: {command: [healthy]}, periodSeconds: 60, timeoutSeconds: 5, failureThreshold: 15}
{{- end }}

{{/* Takes a mapping of settings. A whole number that Helm has read as a float is written as a whole one. */}}
{{- define "podbay.variables" -}}
{{- range $name, $value := . }}
- {name: {{ quote $name }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "$" "$$" | quote }}}
{{- end }}
{{- end }}

{{- define "podbay.controlContainer" -}}
{{- $name := .Release.Name -}}
{{- $settings := dict
  "PODBAY_CONSOLE_URL" .Values.consoleUrl
  "PODBAY_GATEWAY_URL" .Values.gatewayUrl
  "PODBAY_WORKSPACE_DOMAIN" .Values.workspaceDomain
  "PODBAY_JUMP_HOST" .Values.jumpHost
  "PODBAY_GRPC_ADDRESS" .Values.grpcAddress
  "PODBAY_PROXY_COUNT" (ternary 1 0 .Values.ingress.enabled)
  "PODBAY_DOCTOR_WEB" (printf "http://%s-web:8000" $name)
  "PODBAY_DOCTOR_GATEWAY" (printf "http://%s-gateway:8001" $name)
  "PODBAY_CACHE_DIR" "/tmp/cache" -}}
{{- $settings = mergeOverwrite $settings .Values.settings -}}
{{- $_ := set $settings "PODBAY_ALLOWED_HOSTS" (printf "%s-web %s" $name (get $settings "PODBAY_ALLOWED_HOSTS")) -}}
{{- $_ = set $settings "PODBAY_PLAINTEXT_HOSTS" (cat (include "podbay.plaintextHosts" .) (get $settings "PODBAY_PLAINTEXT_HOSTS")) -}}
image: {{ .Values.images.service }}
{{ include "podbay.container" . }}
envFrom:
  {{- range .Values.settingsSecrets }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
env:
  {{- include "podbay.variables" $settings | indent 2 }}
  {{- $own := include "podbay.secret" . }}
  {{- $database := .Values.postgresql.externalSecret }}
  {{- $redis := .Values.redis.externalSecret }}
  - name: PODBAY_SECRET_KEY
    valueFrom: {secretKeyRef: {name: {{ $own }}, key: secret-key}}
  - name: PODBAY_DATABASE_URL
    valueFrom: {secretKeyRef: {name: {{ $database | default $own }}, key: {{ empty $database | ternary "database-url" "url" }} }}
  - name: PODBAY_REDIS_URL
    valueFrom: {secretKeyRef: {name: {{ $redis | default $own }}, key: {{ empty $redis | ternary "redis-url" "url" }} }}
  - name: PODBAY_HOST_REDIS_URL
    valueFrom: {secretKeyRef: {name: {{ $redis | default $own }}, key: {{ empty $redis | ternary "redis-hosts-url" "hosts-url" }} }}
{{- end }}
