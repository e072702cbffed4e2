# What RBAC cannot say: that Podbay's accounts keep to Podbay's namespaces, and make only confined pods.
{{- $release := .Release.Name }}
{{- $prefix := printf "system:serviceaccount:%s:%s" .Release.Namespace $release }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "podbay.metadata" (list . "confinement") | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [rolebindings]}
  matchConditions:
    - name: by-podbay
      expression: request.userInfo.username in ['{{ $prefix }}-agent', '{{ $prefix }}-controller']
  variables:
    - {name: kind, expression: request.kind.kind}
    - {name: given, expression: dyn(object)}
  validations:
    - message: A namespace of Podbay's has its release's name and label, and the baseline pod security standard.
      expression: >-
        variables.kind != 'Namespace' || request.operation != 'CREATE' ||
        object.metadata.name.startsWith('{{ $release }}-') &&
        object.metadata.labels['podbay/release'] == '{{ $release }}' &&
        object.metadata.labels['pod-security.kubernetes.io/enforce'] == 'baseline'
    - message: Podbay changes only the label podbay/project, and only on its own namespaces.
      expression: >-
        request.operation != 'UPDATE' ||
        oldObject.metadata.labels[?'podbay/release'].orValue('') == '{{ $release }}' &&
        oldObject.metadata.?annotations == object.metadata.?annotations &&
        oldObject.metadata.labels.all(key, object.metadata.labels[?key].orValue('') == oldObject.metadata.labels[key]) &&
        object.metadata.labels.all(key, key == 'podbay/project' || key in oldObject.metadata.labels)
    - message: Podbay works only in namespaces that have the label podbay/release={{ $release }}.
      expression: >-
        variables.kind == 'Namespace' ||
        namespaceObject.metadata.labels[?'podbay/release'].orValue('') == '{{ $release }}'
    - message: Podbay gives roles only to its own service accounts.
      expression: >-
        variables.kind != 'RoleBinding' || variables.given.subjects.all(each,
          each.kind == 'ServiceAccount' && each.namespace == '{{ .Release.Namespace }}' &&
          each.name in ['{{ $release }}-agent', '{{ $release }}-controller'])
    - message: Podbay's pods have no privilege, nothing of their node, and no token.
      expression: >-
        variables.kind != 'Pod' ||
        variables.given.spec.automountServiceAccountToken == false &&
        !variables.given.spec.?hostNetwork.orValue(false) &&
        !variables.given.spec.?hostPID.orValue(false) &&
        !variables.given.spec.?hostIPC.orValue(false) &&
        variables.given.spec.?volumes.orValue([]).all(each, !has(each.hostPath) && !has(each.projected)) &&
        (variables.given.spec.containers + variables.given.spec.?initContainers.orValue([])).all(each,
          !each.securityContext.?privileged.orValue(false) && !has(each.securityContext.capabilities.add))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "podbay.metadata" (list . "confinement") | nindent 2 }}
spec: {policyName: {{ $release }}-confinement, validationActions: [Deny]}
---
# `kubectl delete pvc --all` must not take every workspace of a project with it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "podbay.metadata" (list . "files") | nindent 2 }}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {podbay/release: {{ $release }} }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [persistentvolumeclaims]}
  validations:
    - message: This claim has all of the project's files in Podbay. Only those who may delete namespaces may delete it.
      expression: >-
        oldObject.metadata.name != 'podbay-files' ||
        authorizer.group('').resource('namespaces').check('delete').allowed()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "podbay.metadata" (list . "files") | nindent 2 }}
spec: {policyName: {{ $release }}-files, validationActions: [Deny]}
