{{- if not .Values.postgresql.externalSecret }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "podbay.metadata" (list . "postgresql") | nindent 2 }}
spec:
  serviceName: {{ .Release.Name }}-postgresql
  selector:
    matchLabels: {{- include "podbay.selector" (list . "postgresql") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "podbay.labels" (list . "postgresql") | nindent 8 }}
    spec:
      {{- include "podbay.pod" (list . 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: postgresql
          image: {{ .Values.postgresql.image }}
          {{- include "podbay.container" . | nindent 10 }}
          env:
            - {name: POSTGRES_USER, value: podbay}
            - {name: POSTGRES_DB, value: podbay}
            - {name: POSTGRES_PASSWORD_FILE, value: /secrets/password}
            - {name: PGDATA, value: /var/lib/postgresql/data/podbay}
          # Over TCP: the server that sets up a new database listens on a socket alone.
          readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 2}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: password, mountPath: /secrets}
            - {name: sockets, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: password
          secret:
            secretName: {{ include "podbay.secret" . }}
            items: [{key: postgresql-password, path: password}]
        - {name: sockets, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.ownClass }}
        storageClassName: {{ . }}
        {{- end }}
        resources: {requests: {storage: {{ .Values.postgresql.size }} }}
---
apiVersion: v1
kind: Service
metadata: {{- include "podbay.metadata" (list . "postgresql") | nindent 2 }}
spec:
  selector: {{- include "podbay.selector" (list . "postgresql") | nindent 4 }}
  ports: [{port: 5432}]
{{- end }}
