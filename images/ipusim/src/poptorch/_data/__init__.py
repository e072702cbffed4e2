"""Loading data in batches of the size that a call takes."""
