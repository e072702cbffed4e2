"""TensorFlow 1's style: computations that are built into a graph, and run by a session."""
