"""A stand-in that holds only the usage logger."""
