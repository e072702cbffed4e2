"""Writes the files in this folder. They were written with the first release's simulator on PYTHONPATH."""

import sys
from pathlib import Path

import torch
from torch import nn

import poptorch


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5, 4)
        self.norm = nn.BatchNorm1d(4)
        self.out = poptorch.BeginBlock(nn.Linear(4, 3), ipu_id=1)

    def forward(self, ids, labels):
        scores = self.out(self.norm(self.embed(ids)))
        return scores, nn.functional.cross_entropy(scores, labels)


class Powers(nn.Module):
    def forward(self, x):
        (y,) = poptorch.for_loop(3, lambda y: y.mul_(2), [x.half()])
        return {"powers": y + torch.tensor([1.0, 2.0]), "upper": x.expand(2, 2).triu()}


def export(path, wrapped, *inputs):
    wrapped(*inputs)
    wrapped.save(path.with_suffix(".popef"), save_rng_state=False)
    torch.save((inputs, [wrapped(*inputs) for _ in range(2)]), path.with_suffix(".pt"))


folder = Path(sys.argv[1])
options = poptorch.Options().randomSeed(0).setExecutionStrategy(poptorch.PipelinedExecution())
options.Training.gradientAccumulation(3)
options.TensorLocations.setOptimizerLocation(poptorch.TensorLocationSettings().useOnChipStorage(False))
model = Tagger()
optimizer = poptorch.optim.AdamW(model.parameters(), lr=0.1)
ids, labels = torch.tensor([0, 1, 2, 3, 4, 0], dtype=torch.int32), torch.tensor([0, 1, 2, 0, 1, 2])
export(folder / "training", poptorch.trainingModel(model, options, optimizer), ids, labels)
export(folder / "inference", poptorch.inferenceModel(Powers()), torch.tensor([0.5, 3.0]))
torch.save({"layer": model.out, "options": options, "optimizer": optimizer}, folder / "checkpoint.pt")
torch.save(poptorch.DataLoader(options, range(7), batch_size=2), folder / "loader.pt")
poptorch.inferenceModel(nn.Linear(2, 1)).compileAndExport(
    folder / "without_model.popef", torch.ones(1, 2), export_model=False
)
