{{- if .Values.ipuJobs.enabled }}
{{ .Files.Get "files/ipujobs.yaml" }}
---
# A definition cannot compare the fields that it leaves open, such as labels.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "podbay.metadata" (list . "ipujobs") | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [graphcore.ai], apiVersions: [v1alpha1], operations: [UPDATE], resources: [ipujobs]}
  validations:
    - message: Only jobInstances can be changed. Delete the IPUJob, and create it again.
      expression: >-
        object.spec.size() == oldObject.spec.size() &&
        object.spec.all(key, key == 'jobInstances' || key in oldObject.spec && object.spec[key] == oldObject.spec[key])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "podbay.metadata" (list . "ipujobs") | nindent 2 }}
spec: {policyName: {{ .Release.Name }}-ipujobs, validationActions: [Deny]}
{{- end }}
