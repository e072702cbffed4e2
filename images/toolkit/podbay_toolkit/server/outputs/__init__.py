"""Keeps a cell's output reaching its notebook file after the tab that ran it has closed.

jupyter-collaboration with jupyter-server-nbmodel does that too, but by replacing Lab's saving and execution
for every cell. This only listens to the kernels, and changes neither.
"""
