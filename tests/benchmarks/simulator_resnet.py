"""For a workspace's kernel: export a ResNet-18 for serving, and call it in this process."""

import time
from pathlib import Path

import torch
import torchvision

import poptorch

CONFIG = """
name: "resnet"
backend: "poplar"
max_batch_size: %d
input { name: "input_0" data_type: TYPE_FP32 dims: [3, 224, 224] }
output { name: "output_0" data_type: TYPE_FP32 dims: [1000] }
"""


def export(repository, batch):
    folder = Path(repository, "resnet")
    (folder / "1").mkdir(parents=True)
    (folder / "config.pbtxt").write_text(CONFIG % batch)
    model = poptorch.inferenceModel(torchvision.models.resnet18().eval())
    model.compileAndExport(
        str(folder / "1/executable.popef"), torch.rand(batch, 3, 224, 224), export_model=False
    )
    return model


def pictures_a_second(model, batch, batches):
    pictures, began = torch.rand(batch, 3, 224, 224), time.monotonic()
    for _ in range(batches):
        model(pictures)
    return batch * batches / (time.monotonic() - began)
