"""Who may do what, and the credentials that prove it."""
