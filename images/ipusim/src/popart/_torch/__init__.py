"""The arithmetic of training, on PyTorch and its autograd. Only a TrainingSession imports this."""
