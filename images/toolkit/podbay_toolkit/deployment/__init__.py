"""A deployment's sandbox: its server in place of Jupyter, behind a door that only the gateway passes."""
