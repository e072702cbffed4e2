"""The control plane's processes, and what each needs in order to run."""
