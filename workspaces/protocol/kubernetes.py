"""The labels by which the agents and the IPUJob controller find their namespaces and pods."""

# Of a namespace
RELEASE = "podbay/release"  # the name of the chart's release; its pods have it too
PROJECT = "podbay/project"  # the id of the project that it stands for
OWNER = "podbay/owner"  # an annotation: the account that is to own that project

# Of a pod
ROLE = "podbay/role"  # sandbox, files or probe
INSTALLATION = "podbay/installation"
HOST = "podbay/host"
AGENT = "podbay/agent"
SANDBOX = "podbay/sandbox"  # until its agent is done with it
TEAM = "podbay/team"

# Of an IPUJob's pod
JOB = "podbay/job"
INSTANCE = "podbay/instance"
PART = "podbay/part"  # worker or launcher

IPUJOB_VERSION, IPUJOB_KIND = "graphcore.ai/v1alpha1", "IPUJob"
RESERVED_PREFIX = "podbay-"  # of the claims and Secrets that Podbay keeps in a project's namespace
