"""What makes an image look like an installed Poplar SDK, and keeps pip from breaking it."""
