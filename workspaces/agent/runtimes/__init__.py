"""The ways to run a sandbox. `base` has the contract that they all keep."""
