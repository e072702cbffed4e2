"""Podbay's model servers, which speak the protocols of Triton and TensorFlow Serving on simulated IPUs."""
