# Made by deploy/crd.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ipujobs.graphcore.ai
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: graphcore.ai
  scope: Namespaced
  names: {kind: IPUJob, plural: ipujobs, singular: ipujob}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.jobInstances, statusReplicasPath: .status.currentReplicas}
    additionalPrinterColumns:
    - {name: Status, type: string, jsonPath: .status.launcherStatus}
    - {name: Current, type: integer, jsonPath: .status.currentReplicas}
    - {name: Desired, type: integer, jsonPath: .status.desiredReplicas}
    - {name: LastMessage, type: string, jsonPath: .status.lastMessage}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            properties:
              jobInstances: {type: integer, minimum: 1, maximum: 64}
              ipusPerJobInstance:
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - {rule: 'string(self) in [''1'', ''2'', ''4'', ''8'', ''16'', ''32'', ''64'']', message: 'must
                    be a power of two, from 1 to 64'}
              workers:
                type: object
                properties:
                  template:
                    type: object
                    properties:
                      metadata: {x-kubernetes-preserve-unknown-fields: true}
                      spec:
                        type: object
                        properties:
                          containers:
                            type: array
                            items:
                              type: object
                              properties:
                                name: {type: string}
                                image: {type: string}
                                command:
                                  type: array
                                  items: {type: string}
                                args:
                                  type: array
                                  items: {type: string}
                                env:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string, pattern: '^[A-Za-z_][\w.-]*$'}
                                      value: {type: string}
                                      valueFrom:
                                        type: object
                                        properties:
                                          secretKeyRef:
                                            type: object
                                            properties:
                                              name: {type: string}
                                              optional: {type: boolean}
                                              key: {type: string}
                                            required: [name, key]
                                          configMapKeyRef:
                                            type: object
                                            properties:
                                              name: {type: string}
                                              optional: {type: boolean}
                                              key: {type: string}
                                            required: [name, key]
                                          fieldRef:
                                            type: object
                                            properties:
                                              fieldPath: {type: string}
                                              apiVersion: {type: string}
                                            required: [fieldPath]
                                    required: [name]
                                  maxItems: 256
                                envFrom:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      prefix: {type: string}
                                      secretRef:
                                        type: object
                                        properties:
                                          name: {type: string}
                                          optional: {type: boolean}
                                        required: [name]
                                      configMapRef:
                                        type: object
                                        properties:
                                          name: {type: string}
                                          optional: {type: boolean}
                                        required: [name]
                                  maxItems: 256
                                workingDir: {type: string}
                                resources:
                                  type: object
                                  properties:
                                    limits:
                                      type: object
                                      properties:
                                        cpu: {x-kubernetes-int-or-string: true}
                                        memory: {x-kubernetes-int-or-string: true}
                                        ephemeral-storage: {x-kubernetes-preserve-unknown-fields: true}
                                    requests:
                                      type: object
                                      properties:
                                        cpu: {x-kubernetes-int-or-string: true}
                                        memory: {x-kubernetes-int-or-string: true}
                                        ephemeral-storage: {x-kubernetes-preserve-unknown-fields: true}
                                securityContext:
                                  type: object
                                  properties:
                                    privileged:
                                      type: boolean
                                      x-kubernetes-validations:
                                      - {rule: '!self', message: Podbay does not allow privileged containers}
                                    capabilities:
                                      type: object
                                      properties:
                                        add:
                                          type: array
                                          items: {type: string}
                                        drop: {x-kubernetes-preserve-unknown-fields: true}
                                    allowPrivilegeEscalation: {type: boolean}
                                    runAsUser: {x-kubernetes-preserve-unknown-fields: true}
                                    runAsGroup: {x-kubernetes-preserve-unknown-fields: true}
                                    fsGroup: {x-kubernetes-preserve-unknown-fields: true}
                                    supplementalGroups: {x-kubernetes-preserve-unknown-fields: true}
                                    seLinuxOptions: {x-kubernetes-preserve-unknown-fields: true}
                                    seccompProfile:
                                      type: object
                                      properties:
                                        type:
                                          type: string
                                          enum: [RuntimeDefault, Unconfined, Localhost]
                                        localhostProfile: {type: string}
                                      required: [type]
                                    appArmorProfile:
                                      type: object
                                      properties:
                                        type:
                                          type: string
                                          enum: [RuntimeDefault, Unconfined, Localhost]
                                        localhostProfile: {type: string}
                                      required: [type]
                                    runAsNonRoot: {x-kubernetes-preserve-unknown-fields: true}
                                    readOnlyRootFilesystem: {x-kubernetes-preserve-unknown-fields: true}
                                volumeMounts:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      mountPath: {type: string}
                                      readOnly: {type: boolean}
                                      subPath: {type: string}
                                    required: [name, mountPath]
                                  maxItems: 256
                                imagePullPolicy: {x-kubernetes-preserve-unknown-fields: true}
                                ports: {x-kubernetes-preserve-unknown-fields: true}
                                lifecycle: {type: object, x-kubernetes-preserve-unknown-fields: true}
                                livenessProbe: {type: object, x-kubernetes-preserve-unknown-fields: true}
                                readinessProbe: {type: object, x-kubernetes-preserve-unknown-fields: true}
                                startupProbe: {type: object, x-kubernetes-preserve-unknown-fields: true}
                              required: [image]
                              x-kubernetes-validations:
                              - {rule: '!has(self.lifecycle)', message: Podbay does not allow lifecycle. Remove
                                  it.}
                              - {rule: '!has(self.livenessProbe)', message: Podbay does not allow livenessProbe.
                                  Remove it.}
                              - {rule: '!has(self.readinessProbe)', message: Podbay does not allow readinessProbe.
                                  Remove it.}
                              - {rule: '!has(self.startupProbe)', message: Podbay does not allow startupProbe. Remove
                                  it.}
                            maxItems: 1
                            minItems: 1
                          volumes:
                            type: array
                            items:
                              type: object
                              properties:
                                name: {type: string}
                                emptyDir:
                                  type: object
                                  properties:
                                    medium:
                                      type: string
                                      enum: ['', Memory]
                                    sizeLimit: {x-kubernetes-int-or-string: true}
                                persistentVolumeClaim:
                                  type: object
                                  properties:
                                    claimName: {type: string}
                                    readOnly: {type: boolean}
                                  required: [claimName]
                                configMap:
                                  type: object
                                  properties:
                                    items:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          key: {type: string}
                                          path: {type: string}
                                          mode: {type: integer}
                                        required: [key, path]
                                      maxItems: 256
                                    defaultMode: {type: integer}
                                    optional: {type: boolean}
                                    name: {type: string}
                                  required: [name]
                                secret:
                                  type: object
                                  properties:
                                    items:
                                      type: array
                                      items:
                                        type: object
                                        properties:
                                          key: {type: string}
                                          path: {type: string}
                                          mode: {type: integer}
                                        required: [key, path]
                                      maxItems: 256
                                    defaultMode: {type: integer}
                                    optional: {type: boolean}
                                    secretName: {type: string}
                                  required: [secretName]
                                hostPath: {type: object, x-kubernetes-preserve-unknown-fields: true}
                                nfs: {type: object, x-kubernetes-preserve-unknown-fields: true}
                              required: [name]
                              x-kubernetes-validations:
                              - {rule: '!has(self.hostPath)', message: 'Podbay does not allow hostPath. Use /storage,
                                  which the project shares, /datasets, /outputs or /tmp.'}
                              - {rule: '!has(self.nfs)', message: 'Podbay does not allow nfs. Use /storage, which
                                  the project shares, /datasets, /outputs or /tmp.'}
                            maxItems: 256
                          restartPolicy:
                            type: string
                            enum: [Always, OnFailure, Never]
                          activeDeadlineSeconds: {type: integer}
                          securityContext:
                            type: object
                            properties:
                              privileged:
                                type: boolean
                                x-kubernetes-validations:
                                - {rule: '!self', message: Podbay does not allow privileged containers}
                              capabilities:
                                type: object
                                properties:
                                  add:
                                    type: array
                                    items: {type: string}
                                  drop: {x-kubernetes-preserve-unknown-fields: true}
                              allowPrivilegeEscalation: {type: boolean}
                              runAsUser: {x-kubernetes-preserve-unknown-fields: true}
                              runAsGroup: {x-kubernetes-preserve-unknown-fields: true}
                              fsGroup: {x-kubernetes-preserve-unknown-fields: true}
                              supplementalGroups: {x-kubernetes-preserve-unknown-fields: true}
                              seLinuxOptions: {x-kubernetes-preserve-unknown-fields: true}
                              seccompProfile:
                                type: object
                                properties:
                                  type:
                                    type: string
                                    enum: [RuntimeDefault, Unconfined, Localhost]
                                  localhostProfile: {type: string}
                                required: [type]
                              appArmorProfile:
                                type: object
                                properties:
                                  type:
                                    type: string
                                    enum: [RuntimeDefault, Unconfined, Localhost]
                                  localhostProfile: {type: string}
                                required: [type]
                              runAsNonRoot: {x-kubernetes-preserve-unknown-fields: true}
                              readOnlyRootFilesystem: {x-kubernetes-preserve-unknown-fields: true}
                          hostIPC: {type: boolean}
                          hostPID: {type: boolean}
                          hostNetwork: {type: boolean}
                          nodeSelector: {x-kubernetes-preserve-unknown-fields: true}
                          affinity: {x-kubernetes-preserve-unknown-fields: true}
                          tolerations: {x-kubernetes-preserve-unknown-fields: true}
                          dnsPolicy: {x-kubernetes-preserve-unknown-fields: true}
                          imagePullSecrets: {x-kubernetes-preserve-unknown-fields: true}
                          serviceAccountName: {x-kubernetes-preserve-unknown-fields: true}
                          terminationGracePeriodSeconds: {x-kubernetes-preserve-unknown-fields: true}
                          initContainers:
                            type: array
                            items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        required: [containers]
                        x-kubernetes-validations:
                        - {rule: '!has(self.initContainers)', message: Podbay does not allow initContainers. Put
                            their steps at the start of the command.}
                    required: [spec]
                  replicas: {type: integer, minimum: 1}
                  strategy: {x-kubernetes-preserve-unknown-fields: true}
                required: [template]
              workersPerJobInstance:
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - {rule: 'string(self) in [''1'', ''2'', ''4'', ''8'', ''16'', ''32'', ''64'']', message: 'must
                    be a power of two, from 1 to 64'}
              modelReplicasPerWorker: {x-kubernetes-int-or-string: true}
              launcher:
                type: object
                properties:
                  command:
                    type: array
                    items: {type: string}
                    minItems: 1
                  env:
                    type: array
                    items:
                      type: object
                      properties:
                        name: {type: string, pattern: '^[A-Za-z_][\w.-]*$'}
                        value: {type: string}
                        valueFrom:
                          type: object
                          properties:
                            secretKeyRef:
                              type: object
                              properties:
                                name: {type: string}
                                optional: {type: boolean}
                                key: {type: string}
                              required: [name, key]
                            configMapKeyRef:
                              type: object
                              properties:
                                name: {type: string}
                                optional: {type: boolean}
                                key: {type: string}
                              required: [name, key]
                            fieldRef:
                              type: object
                              properties:
                                fieldPath: {type: string}
                                apiVersion: {type: string}
                              required: [fieldPath]
                      required: [name]
                    maxItems: 256
                required: [command]
              restartPolicy:
                type: object
                properties:
                  type:
                    type: string
                    enum: [Always, OnFailure, Never, ExitCode]
                  backOffLimit: {type: integer, minimum: 0, maximum: 100}
                  exitCodes: {x-kubernetes-int-or-string: true, pattern: '^\d+(-\d+)?( *, *\d+(-\d+)?)*$'}
              cleanPodPolicy:
                type: string
                enum: [None, Workers, All]
              activeDeadlineSeconds: {type: integer}
              interactive: {type: object, x-kubernetes-preserve-unknown-fields: true}
            required: [jobInstances, ipusPerJobInstance, workers]
            x-kubernetes-validations:
            - {rule: '!has(self.interactive)', message: 'Podbay does not allow interactive. Create a workspace instead,
                and use its terminal or podbay exec.'}
          status:
            type: object
            properties:
              launcherStatus: {type: string}
              lastMessage: {type: string}
              consoleUrl: {type: string}
              currentReplicas: {type: integer}
              desiredReplicas: {type: integer}
              restartCount: {type: integer}
              startTime: {type: string, format: date-time}
              completionTime: {type: string, format: date-time}
              iPUPartitionCreated: {type: boolean}
              warnings:
                type: array
                items: {type: string}
              workersStatus:
                type: object
                properties:
                  active: {type: integer}
                  succeeded: {type: integer}
                  failed: {type: integer}
            default: {launcherStatus: Pending, currentReplicas: 0}
        x-kubernetes-validations:
        - {rule: size(self.metadata.name) <= 53, message: the name has over 53 characters}
