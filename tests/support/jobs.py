"""IPUJob files for tests."""

import yaml

from workspaces.recipes.jobs.ipujob import JobFile

# Of the shape that IPU clusters' guides hand to new users.
CLUSTER_STYLE = """\
apiVersion: graphcore.ai/v1alpha1
kind: IPUJob
metadata:
  generateName: training-
spec:
  jobInstances: 1
  ipusPerJobInstance: "2"
  workers:
    template:
      spec:
        containers:
        - name: main
          image: graphcore/pytorch:3.3.0
          command: [/bin/bash, -c, --]
          args:
          - |
            echo größer
            gc-monitor
          resources:
            limits:
              cpu: 32
              memory: 200Gi
          securityContext:
            capabilities:
              add:
              - IPC_LOCK
          volumeMounts:
          - mountPath: /dev/shm
            name: shared-memory
        hostIPC: true
        restartPolicy: Never
        volumes:
        - name: shared-memory
          emptyDir:
            medium: Memory
            sizeLimit: 4Gi
"""


def ipujob(script="true", *, name="", container=None, pod=None, **spec):
    main = {"name": "main", "image": "pytorch", "command": ["bash", "-c", script], **(container or {})}
    workers = {"template": {"spec": {"containers": [main], **(pod or {})}}}
    job = {
        "apiVersion": "graphcore.ai/v1alpha1",
        "kind": "IPUJob",
        "metadata": {"name": name} if name else {"generateName": "test-"},
        "spec": {"jobInstances": 1, "ipusPerJobInstance": "1", "workers": workers, **spec},
    }
    return yaml.safe_dump(job, sort_keys=False).encode()


def submit(content, **options):
    from workspaces.jobs import actions as jobs

    return jobs.create(JobFile(content), **options)
