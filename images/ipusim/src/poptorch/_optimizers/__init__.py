"""Optimizers on the device: their settings, their arithmetic, and their link to the host's."""
