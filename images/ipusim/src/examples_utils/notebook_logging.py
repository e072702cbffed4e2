"""Older notebooks import this before `%load_ext gc_logger`."""
