"""Time that is set aside: IPUs reserved for a project, and hosts closed for maintenance."""
