"""Execution: replay a compiled graph over micro-batches, on the device's own weights."""
