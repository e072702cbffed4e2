"""Keras models made in an IPUStrategy's scope."""
