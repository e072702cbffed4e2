"""One session on this host, from its order to the report that it is gone."""
