# docs/operators/kubernetes.md leads through these.

# As scripts/images prints them.
images:
  service: ""
  sandboxes: {}
  # A Secret of the type kubernetes.io/dockerconfigjson. It is copied into every project's namespace.
  pullSecret: ""

# The addresses that people use. Each workspace gets a name below workspaceDomain, or with "none" the gateway's.
consoleUrl: http://127.0.0.1:8000
gatewayUrl: http://127.0.0.1:8001
workspaceDomain: localhost
# HOST:PORT, if service.ssh is open to people who have no Podbay client.
jumpHost: ""
# HOST:PORT, if service.grpc is open to deployments' callers. It is plain HTTP/2, so put TLS in front.
grpcAddress: ""

ingress:
  enabled: false
  className: ""
  annotations: {}
  # Secrets of the type kubernetes.io/tls. The gateway's also covers *.workspaceDomain.
  consoleTlsSecret: ""
  gatewayTlsSecret: ""

service:
  web: {type: ClusterIP}
  gateway: {type: ClusterIP}
  ssh: {type: ClusterIP}
  grpc: {type: ClusterIP}

# One for each IPU-POD, such as `pod16: {ipus: 16, nodeSelector: {}, tolerations: []}`.
# Its sessions run on the nodes that nodeSelector picks.
hosts: {}

storage:
  # A class that offers ReadWriteMany, for each project's claim and the control plane's. Blank for the default.
  sharedClass: ""
  # For PostgreSQL and the agents. Blank for the default.
  ownClass: ""
  projectSize: 200Gi
  # What a session may write outside its lasting files, such as in /tmp, before its node evicts it.
  scratchSize: 100Gi
  # For the archives that people download.
  transfersSize: 50Gi
  # A volume that every session sees read-only at /datasets, such as {nfs: {server: NAME, path: /datasets}}.
  datasets: {}

# How long a pod may wait for a node or a volume before its session fails, and gives its IPUs back.
pendingSeconds: 60

# Any other settings, such as PODBAY_SIGNUP or PIP_INDEX_URL, for the control plane and for the agents.
settings: {}
hostSettings: {}
# Secrets whose keys are more of the control plane's settings, such as PODBAY_EMAIL_URL.
settingsSecrets: []

postgresql:
  # A Secret whose key `url` has the address of your own server. Blank includes one.
  externalSecret: ""
  image: postgres:17-bookworm
  size: 20Gi

redis:
  # A Secret whose keys `url` and `hosts-url` have the addresses of your own server. Blank includes one.
  externalSecret: ""
  image: redis:7.2-bookworm

# Your own Secret, in place of the generated one, for tools that render a chart with no cluster at hand.
existingSecret: ""

ipuJobs:
  # Turn this off if Graphcore's own operator runs in the cluster.
  enabled: true

replicas: {web: 1, gateway: 1, worker: 1}

# Where Podbay's own services run, and what each gets.
nodeSelector: {}
tolerations: []
resources:
  requests: {cpu: 50m, memory: 192Mi}
  limits: {memory: 2Gi}
