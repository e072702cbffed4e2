{{- $release := .Release.Name }}
{{- $roles := dict (printf "%s-agent-in-project" $release) (printf "%s-agent" $release) }}
{{- if .Values.ipuJobs.enabled }}
{{- $_ := set $roles (printf "%s-controller-in-project" $release) (printf "%s-controller" $release) }}
{{- end }}
{{- range $name, $host := .Values.hosts }}
{{- $full := printf "%s-host-%s" $release $name }}
{{- $cluster := dict
  "release" $release
  "namespace" $.Release.Namespace
  "roles" $roles
  "service_image" $.Values.images.service
  "images" $.Values.images.sandboxes
  "pull_secret_file" (empty $.Values.images.pullSecret | ternary nil "/registry/.dockerconfigjson")
  "storage_class" ($.Values.storage.sharedClass | default nil)
  "claim_size" $.Values.storage.projectSize
  "scratch_size" $.Values.storage.scratchSize
  "datasets" ($.Values.storage.datasets | default nil)
  "node_selector" ($host.nodeSelector | default dict)
  "tolerations" ($host.tolerations | default list)
  "pending_seconds" $.Values.pendingSeconds }}
{{- $own := dict
  "PODBAY_KUBERNETES" (toJson $cluster)
  "PODBAY_URL" (printf "http://%s-web:8000" $release)
  "PODBAY_HOST_IPUS" $host.ipus
  "PODBAY_HOST_ADDRESS" (printf "%s.%s.svc" $full $.Release.Namespace)
  "PODBAY_HOST_STORAGE_POOL" $release
  "PODBAY_CACHE_DIR" "/tmp/cache" }}
{{- $shared := pick $.Values.settings "PODBAY_DEFAULT_IMAGE" "PODBAY_LOG_FORMAT" "PODBAY_PLAINTEXT_HOSTS" }}
{{- $settings := mergeOverwrite $shared $.Values.hostSettings ($host.settings | default dict) $own }}
{{- $_ := set $settings "PODBAY_PLAINTEXT_HOSTS" (cat (include "podbay.plaintextHosts" $) (get $settings "PODBAY_PLAINTEXT_HOSTS")) }}
---
apiVersion: apps/v1
kind: StatefulSet # so that a host never has two agents
metadata:
  name: {{ $full }}
  labels: {{- include "podbay.labels" (list $ "agent") | nindent 4 }}
spec:
  serviceName: {{ $full }}
  podManagementPolicy: Parallel # or an agent that is not ready could not be upgraded
  selector:
    matchLabels:
      {{- include "podbay.selector" (list $ "agent") | nindent 6 }}
      podbay/agent: {{ quote $name }}
  template:
    metadata:
      labels:
        {{- include "podbay.labels" (list $ "agent") | nindent 8 }}
        podbay/agent: {{ quote $name }}
    spec:
      {{- include "podbay.pod" (list $ 10001) | nindent 6 }}
      serviceAccountName: {{ $release }}-agent
      containers:
        - name: agent
          image: {{ $.Values.images.service }}
          args: [host]
          {{- include "podbay.container" $ | nindent 10 }}
          {{- include "podbay.heartbeatProbes" $ | nindent 10 }}
          env:
            {{- include "podbay.variables" $settings | indent 12 }}
            - name: PODBAY_HOST_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "podbay.secret" $ }}, key: host-{{ $name }} }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/podbay}
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.images.pullSecret }}
            - {name: registry, mountPath: /registry}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- with $.Values.images.pullSecret }}
        - {name: registry, secret: {secretName: {{ quote . }} }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.storage.ownClass }}
        storageClassName: {{ . }}
        {{- end }}
        resources: {requests: {storage: 5Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $full }}
  labels: {{- include "podbay.labels" (list $ "agent") | nindent 4 }}
spec:
  publishNotReadyAddresses: true # its pods need it even while the control plane is away
  selector:
    {{- include "podbay.selector" (list $ "agent") | nindent 4 }}
    podbay/agent: {{ quote $name }}
  ports:
    - {name: link, port: 8443}
    - {name: decoy, port: 8444}
{{- end }}
