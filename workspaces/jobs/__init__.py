"""Jobs and their workers. Each run of a worker is a session."""
