{{- if .Values.ingress.enabled }}
{{- if not (and (hasPrefix "https://" .Values.consoleUrl) (hasPrefix "https://" .Values.gatewayUrl)) }}
{{- fail "With an ingress, consoleUrl and gatewayUrl must begin with https://" }}
{{- end }}
{{- $console := (urlParse .Values.consoleUrl).hostname }}
{{- $gateway := list (urlParse .Values.gatewayUrl).hostname }}
{{- if ne .Values.workspaceDomain "none" }}
{{- $gateway = append $gateway (printf "*.%s" .Values.workspaceDomain) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "podbay.metadata" (list . "ingress") | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $console }}]
      secretName: {{ required "Name the console's certificate in ingress.consoleTlsSecret" .Values.ingress.consoleTlsSecret }}
    - hosts: {{ toJson $gateway }}
      secretName: {{ required "Name the gateway's certificate in ingress.gatewayTlsSecret" .Values.ingress.gatewayTlsSecret }}
  rules:
    {{- range $host := prepend $gateway $console }}
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ $.Release.Name }}-{{ eq $host $console | ternary "web" "gateway" }}
                port: {number: {{ eq $host $console | ternary 8000 8001 }} }
    {{- end }}
{{- end }}
