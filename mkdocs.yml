# The manual. `.venv/bin/mkdocs serve` shows it as you edit. The theme and the plug-in are in platform/podbay/manual/.
site_name: Podbay manual
use_directory_urls: false
theme:
  name: podbay
plugins: [search, podbay]
markdown_extensions: [def_list, fenced_code, tables]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Welcome: index.md
  - tutorial.md
  - For researchers:
      - researchers/workspaces.md
      - researchers/environments.md
      - researchers/files.md
      - researchers/jupyter.md
      - researchers/ssh.md
      - researchers/queue.md
      - researchers/projects.md
      - researchers/classes.md
      - researchers/jobs.md
      - researchers/sweeps.md
      - researchers/deployments.md
      - researchers/model-servers.md
      - researchers/kubectl.md
      - researchers/api.md
  - The simulator:
      - simulator/simulator.md
      - simulator/check.md
      - simulator/poptorch.md
      - simulator/lightning.md
      - simulator/tensorflow.md
      - simulator/tensorflow-1.md
      - simulator/serving.md
      - simulator/popart.md
      - simulator/geometric.md
      - simulator/poprun.md
      - simulator/custom-ops.md
      - simulator/profiles.md
      - simulator/simulator-checks.md
      - simulator/performance.md
  - For operators:
      - operators/fleet.md
      - operators/kubernetes.md
      - operators/hosts.md
      - operators/accounts.md
      - operators/images.md
      - operators/backups.md
      - operators/monitoring.md
      - operators/troubleshooting.md
  - Reference:
      - reference/settings.md
      - reference/client.md
      - reference/api.md
      - reference/ipujob.md
      - reference/session.md
      - reference/limits.md
      - reference/isolation.md
      - reference/reliability.md
      - performance.md
  - For contributors:
      - architecture.md
