{{- if not .Values.existingSecret }}
{{- $name := .Release.Name }}
{{- $before := (lookup "v1" "Secret" .Release.Namespace (printf "%s-secrets" $name)).data | default dict }}
{{- $fresh := dict
  "secret-key" (randAlphaNum 64)
  "postgresql-password" (randAlphaNum 40)
  "redis-password" (randAlphaNum 40)
  "redis-hosts-password" (randAlphaNum 40) }}
{{- range $host, $_ := .Values.hosts }}
{{- $_ := set $fresh (printf "host-%s" $host) (printf "pbh_%s" (randAlphaNum 40)) }}
{{- end }}
{{- $values := dict }}
{{- range $key, $value := $before }}
{{- $_ := set $values $key (b64dec $value) }}
{{- end }}
{{- $values = merge $values $fresh }}
{{- $control := get $values "redis-password" }}
{{- $hosts := get $values "redis-hosts-password" }}
{{- $_ := set $values "database-url" (printf "postgresql://podbay:%s@%s-postgresql/podbay" (get $values "postgresql-password") $name) }}
{{- $_ = set $values "redis-url" (printf "redis://:%s@%s-redis:6379" $control $name) }}
{{- $_ = set $values "redis-hosts-url" (printf "redis://host:%s@%s-redis:6379" $hosts $name) }}
{{- $_ = set $values "redis.conf" (printf (.Files.Get "files/redis.conf") $control $hosts) }}
# Generated once. It outlasts an uninstall, as the stored secrets of projects are sealed with its key.
apiVersion: v1
kind: Secret
metadata:
  {{- include "podbay.metadata" (list . "secrets") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range $key, $value := $values }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
{{- end }}
