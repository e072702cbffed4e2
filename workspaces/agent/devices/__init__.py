"""IPUs. `base` has the driver's interface, `simulated` the one driver, and `health` the probing."""
