# One for each revision. New pods wait for it, while the old ones go on serving.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate-{{ .Release.Revision }}
  labels: {{- include "podbay.labels" (list . "migrate") | nindent 4 }}
spec:
  template:
    metadata:
      labels: {{- include "podbay.labels" (list . "migrate") | nindent 8 }}
    spec:
      {{- include "podbay.pod" (list . 10001) | nindent 6 }}
      automountServiceAccountToken: false
      restartPolicy: OnFailure
      containers:
        - name: migrate
          args:
            - migrate
            - --wait
            {{- range $host, $_ := .Values.hosts }}
            - --host-token={{ $host }}=/tokens/host-{{ $host }}
            {{- end }}
          {{- include "podbay.controlContainer" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/podbay}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /tokens}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}-data}}
        - {name: tmp, emptyDir: {}}
        - {name: tokens, secret: {secretName: {{ include "podbay.secret" . }} }}
