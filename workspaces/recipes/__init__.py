"""Readers for what people type into a workspace's recipe. Pure: no database and no network."""
