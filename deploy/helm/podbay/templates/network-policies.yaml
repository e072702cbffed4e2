# Who may connect to Podbay's services. The agents write the policies of the projects' namespaces.
{{- $control := list "web" "gateway" "worker" "beat" "controller" "migrate" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podbay.metadata" (list . "closed") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: podbay, app.kubernetes.io/instance: {{ .Release.Name }} }
  policyTypes: [Ingress]
{{- range $component, $callers := dict "postgresql" $control "redis" (append $control "agent") }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podbay.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "podbay.selector" (list $ $component) | nindent 6 }}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/instance: {{ $.Release.Name }} }
            matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: {{ toJson $callers }} }]
{{- end }}
{{- range $component, $ports := dict "web" (list 8000) "gateway" (list 8001 8002 8003) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podbay.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "podbay.selector" (list $ $component) | nindent 6 }}
  ingress:
    - ports:
        {{- range $ports }}
        - port: {{ . }}
        {{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podbay.metadata" (list . "agent") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "podbay.selector" (list . "agent") | nindent 6 }}
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {podbay/release: {{ .Release.Name }} }}
          podSelector: {matchLabels: {podbay/release: {{ .Release.Name }} }}
      ports: [{port: 8443}, {port: 8444}]
