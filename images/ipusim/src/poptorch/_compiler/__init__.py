"""Compilation: trace `forward` once into a graph, then find its loss, stages and memory."""
