import sys

from workspaces.paths import bundled

sys.path.append(str(bundled("images") / "toolkit"))
