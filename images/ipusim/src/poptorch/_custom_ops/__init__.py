"""Custom operations. Their C++ cannot run here, so a Python equivalent runs in its place."""
