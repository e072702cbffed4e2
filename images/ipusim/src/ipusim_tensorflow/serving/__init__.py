"""Exports for TensorFlow Serving: a SavedModel with frozen variables, and its executable as an asset."""
