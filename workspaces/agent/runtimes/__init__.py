"""The ways to run a sandbox. `base` has the interface, and `selection` picks an implementation."""
