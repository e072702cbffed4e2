"""Answers that stay open: events, logs and archives."""
