"""Small models, and short ways to wrap them."""

import torch
from torch import nn

import poptorch


class Function(nn.Module):
    """Calls `function(self, *args)`. Keyword arguments become its layers, or its buffers."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            if isinstance(part, (nn.Module, nn.Parameter)):
                setattr(self, name, part)
            else:
                self.register_buffer(name, part)

    def forward(self, *args):
        return self.function(self, *args)


class Regression(nn.Module):
    """One layer of four features for each entry of `ipus`."""

    def __init__(self, ipus=(0,)):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in ipus))
        for layer, ipu in zip(self.layers, ipus):
            poptorch.BeginBlock(layer, ipu_id=ipu)

    def forward(self, x, target=None):
        output = self.layers(x)
        return output if target is None else (output, nn.functional.mse_loss(output, target))


def options(iterations=1, accumulation=1, replicas=1):
    made = poptorch.Options().deviceIterations(iterations).replicationFactor(replicas)
    made.Training.gradientAccumulation(accumulation)
    return made.showCompilationProgressBar(False)


def on_ipu(function, opts=None, **parts):
    return poptorch.inferenceModel(Function(function, **parts), opts or options())


def scalar_model(loss, weight=1.0, dtype=torch.float32, size=1):
    """A model whose loss is `loss(w, x)`, of its one parameter."""
    return Function(lambda self, x: loss(self.w, x), w=nn.Parameter(torch.full((size,), weight, dtype=dtype)))


def linear_loss(w, x):
    return poptorch.identity_loss(w * x, "sum")


def batch(size):
    return torch.randn(size, 4), torch.randn(size, 4)


def assert_same_weights(model, other, tolerance=1e-5):
    torch.testing.assert_close(model.state_dict(), other.state_dict(), atol=tolerance, rtol=0)
