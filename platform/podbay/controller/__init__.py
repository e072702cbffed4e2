"""The IPUJob controller, which makes `kubectl` one more way in to Podbay's jobs."""
