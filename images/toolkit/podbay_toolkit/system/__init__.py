"""apt and sudo with no privilege, in a root that is writable, and what they leave for the next start."""
