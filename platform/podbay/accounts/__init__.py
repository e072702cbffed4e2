"""People, and the credentials they carry."""
