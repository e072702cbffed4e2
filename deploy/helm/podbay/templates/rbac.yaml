{{- $release := .Release.Name }}
{{- range $account := .Values.ipuJobs.enabled | ternary (list "agent" "controller") (list "agent") }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "podbay.metadata" (list $ $account) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "podbay.metadata" (list $ $account) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $release }}-{{ $account }} }
subjects: [{kind: ServiceAccount, name: {{ $release }}-{{ $account }}, namespace: {{ $.Release.Namespace }} }]
{{- end }}
---
# Everywhere. admission.yaml confines the namespaces and the bindings that an agent makes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podbay.metadata" (list . "agent") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, create]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ $release }}-agent-in-project, {{ $release }}-controller-in-project]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podbay.metadata" (list . "agent-in-project") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, patch]}
{{- if .Values.ipuJobs.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podbay.metadata" (list . "controller") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, patch]}
  - {apiGroups: [graphcore.ai], resources: [ipujobs], verbs: [list, watch, delete]}
  - {apiGroups: [graphcore.ai], resources: [ipujobs/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podbay.metadata" (list . "controller-in-project") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
---
# For the operator to bind in a project's namespace. It lets nobody make a pod but through an IPUJob.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podbay.metadata" (list . "researcher") | nindent 2 }}
rules:
  - apiGroups: [graphcore.ai]
    resources: [ipujobs, ipujobs/scale]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete, deletecollection]}
  - {apiGroups: [""], resources: [pods/log, events], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  - apiGroups: [""]
    resources: [configmaps, secrets, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, patch, delete]
{{- end }}
