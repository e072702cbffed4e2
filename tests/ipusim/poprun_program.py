"""Trains on one instance's share of the data, for test_poprun.py."""

import sys

import torch
from models import Regression, batch

import popdist
import popdist.poptorch
import poptorch
from ipusim import devices

popdist.init()
options = popdist.poptorch.Options().deviceIterations(2).randomSeed(0).showCompilationProgressBar(False)
options.Training.gradientAccumulation(2)
model, data = Regression(), torch.utils.data.TensorDataset(*batch(96))
wrapped = poptorch.trainingModel(model, options, poptorch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9))
for x, target in poptorch.DataLoader(options, data, batch_size=3):
    wrapped(x, target)
popdist.synchronize()
held = {ipu: holder.pid for ipu, holder in devices.holders().items()}
popdist.synchronize()
torch.save((model.state_dict(), held), f"{sys.argv[1]}/{popdist.getInstanceIndex()}.pt")

if popdist.getInstanceIndex() == 0:  # one call more than the other makes
    try:
        wrapped(x, target)
    except poptorch.Error as error:
        print(error)
