"""What the SDK cannot compile: the tables, and the one path by which a program is told."""
