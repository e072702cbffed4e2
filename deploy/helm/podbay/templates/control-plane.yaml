{{- $arguments := dict
  "web" (list "--address=0.0.0.0")
  "gateway" (list "--address=0.0.0.0" "--ssh-port=8002" "--grpc-port=8003")
  "worker" list
  "beat" list }}
{{- if .Values.ipuJobs.enabled }}
{{- $_ := set $arguments "controller" (list (printf "--release=%s" .Release.Name)) }}
{{- end }}
{{- range $component, $more := $arguments }}
{{- $port := get (dict "web" 8000 "gateway" 8001) $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podbay.metadata" (list $ $component) | nindent 2 }}
spec:
  replicas: {{ get $.Values.replicas $component | default 1 }}
  {{- if eq $component "controller" }}
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{- include "podbay.selector" (list $ $component) | nindent 6 }}
  template:
    metadata:
      labels: {{- include "podbay.labels" (list $ $component) | nindent 8 }}
    spec:
      {{- include "podbay.pod" (list $ 10001) | nindent 6 }}
      {{- if eq $component "controller" }}
      serviceAccountName: {{ $.Release.Name }}-controller
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      terminationGracePeriodSeconds: 15
      containers:
        - name: {{ $component }}
          args: {{ concat (list "serve" $component "--wait") $more | toJson }}
          {{- include "podbay.controlContainer" $ | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/podbay}
            - {name: tmp, mountPath: /tmp}
          {{- if $port }}
          {{- $check := printf "{path: /healthz, port: %d, httpHeaders: [{name: Host, value: localhost}]}" $port }}
          startupProbe: {httpGet: {{ $check }}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 1800}
          readinessProbe: {httpGet: {{ $check }}, periodSeconds: 5, timeoutSeconds: 10}
          livenessProbe: {httpGet: {{ $check }}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
          lifecycle:
            preStop: {sleep: {seconds: 3}} # until no new connection is sent here
          {{- else }}
          {{- include "podbay.heartbeatProbes" $ | nindent 10 }}
          {{- end }}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ $.Release.Name }}-data}}
        - {name: tmp, emptyDir: {}}
{{- end }}
{{- range $name, $port := dict "web" 8000 "gateway" 8001 "ssh" 8002 "grpc" 8003 }}
{{- $service := get $.Values.service $name }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "podbay.metadata" (list $ $name) | nindent 2 }}
  annotations: {{ $service.annotations | default dict | toJson }}
spec:
  type: {{ $service.type }}
  selector: {{- include "podbay.selector" (list $ (eq $name "web" | ternary "web" "gateway")) | nindent 4 }}
  ports:
    - port: {{ $port }}
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "podbay.metadata" (list . "data") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteMany]
  {{- with .Values.storage.sharedClass }}
  storageClassName: {{ . }}
  {{- end }}
  resources: {requests: {storage: {{ .Values.storage.transfersSize }} }}
