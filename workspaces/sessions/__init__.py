"""Sessions, from the queue to their end."""
