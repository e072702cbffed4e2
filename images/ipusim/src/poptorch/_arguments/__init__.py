"""A model's arguments and results: nested structures, the compiled signature, and micro-batches."""
