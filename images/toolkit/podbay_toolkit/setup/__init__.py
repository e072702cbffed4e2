"""Sets a workspace up for a session: its files, its virtual environment and its packages."""
