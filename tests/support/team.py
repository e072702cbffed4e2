"""An IPUJob whose two workers train one model, and compare it with what one process gets."""

from tests.support.jobs import ipujob

PROGRAM = """
import os, torch, popdist, popdist.poptorch, poptorch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))

    def forward(self, x, target):
        return torch.nn.functional.mse_loss(self.layers(x), target)

shared, alone = Model(), Model()
x, target = torch.randn(6, 8, 5), torch.randn(6, 8, 1)
options = popdist.poptorch.Options().showCompilationProgressBar(False)
wrapped = poptorch.trainingModel(shared, options, poptorch.optim.SGD(shared.parameters(), lr=0.1))
optimizer = torch.optim.SGD(alone.parameters(), lr=0.1)
index = popdist.getInstanceIndex()
for step in range(6):
    wrapped(x[step].chunk(2)[index], target[step].chunk(2)[index])
    optimizer.zero_grad()
    alone(x[step], target[step]).backward()
    optimizer.step()
distance = lambda a, b: max((p - q).abs().max().item() for p, q in zip(a.parameters(), b.parameters()))
assert distance(alone, Model()) > 0.01 and distance(shared, alone) < 1e-5, distance(shared, alone)
open(f"/outputs/{index}", "w").close()
print(f"instance {index} agrees, on {os.environ['NUM_AVAILABLE_IPU']} IPUs", flush=True)
"""
TRAIN = 'printf %s "$PROGRAM" > train.py && poprun --num-instances 2 --num-replicas 4 python train.py'


def team_job(script=TRAIN, **spec):
    launcher = {"command": ["bash", "-c", script], "env": [{"name": "PROGRAM", "value": PROGRAM}]}
    return ipujob(**{"ipusPerJobInstance": "4", "workersPerJobInstance": "2", "launcher": launcher, **spec})
