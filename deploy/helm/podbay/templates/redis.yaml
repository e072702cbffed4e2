{{- if not .Values.redis.externalSecret }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podbay.metadata" (list . "redis") | nindent 2 }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "podbay.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "podbay.labels" (list . "redis") | nindent 8 }}
    spec:
      {{- include "podbay.pod" (list . 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ .Values.redis.image }}
          args: [redis-server, /secrets/redis.conf]
          {{- include "podbay.container" . | nindent 10 }}
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 2}
          livenessProbe: {tcpSocket: {port: 6379}, periodSeconds: 20}
          volumeMounts: [{name: settings, mountPath: /secrets}]
      volumes:
        - name: settings
          secret:
            secretName: {{ include "podbay.secret" . }}
            items: [{key: redis.conf, path: redis.conf}]
---
apiVersion: v1
kind: Service
metadata: {{- include "podbay.metadata" (list . "redis") | nindent 2 }}
spec:
  selector: {{- include "podbay.selector" (list . "redis") | nindent 4 }}
  ports: [{port: 6379}]
{{- end }}
