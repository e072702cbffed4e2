"""Fine-tune a pretrained ResNet-18 to read handwritten digits on an IPU, and export it for serving.

Writes metrics.jsonl, the model repository models/, and request.json to $PODBAY_OUTPUTS, or else ./outputs.
"""

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Optional, TextIO

import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.datasets import load_digits
from torch import Tensor, nn

import poptorch

PRETRAINED, REVISION = "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"
TRAINING_BATCH, SERVING_BATCH, HELD_OUT = 32, 8, 200
STEPS_PER_LOSS = 5

CONFIG = f"""\
name: "classifier"
backend: "poplar"
max_batch_size: {SERVING_BATCH}
input {{ name: "input_0" data_type: TYPE_FP32 dims: [8, 8] }}
output {{ name: "output_0" data_type: TYPE_FP32 dims: [10] }}
dynamic_batching {{ }}
"""


class Classifier(nn.Module):
    """Takes 8 × 8 pictures with values from 0 to 16, and gives each digit's probability."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = torchvision.models.resnet18()
        self.resnet.load_state_dict(
            load_file(hf_hub_download(PRETRAINED, "model.safetensors", revision=REVISION))
        )
        self.resnet.fc = nn.Linear(self.resnet.fc.in_features, 10)

    def forward(self, pictures: Tensor, labels: Optional[Tensor] = None) -> Tensor:
        # The model prepares its own input, so that the endpoint's callers need not.
        enlarged = nn.functional.interpolate(pictures[:, None] / 8 - 1, scale_factor=4)
        scores = self.resnet(enlarged.repeat(1, 3, 1, 1))
        return scores.softmax(1) if labels is None else nn.functional.cross_entropy(scores, labels)


def digits() -> tuple[Tensor, Tensor]:
    """The UCI handwritten digits (Alpaydin and Kaynak) that come with scikit-learn, shuffled."""
    data = load_digits()
    order = torch.randperm(len(data.target))
    return torch.tensor(data.images).float()[order], torch.tensor(data.target)[order]


def batches(pictures: Tensor, labels: Tensor, steps: int) -> Iterator[tuple[Tensor, Tensor]]:
    for _ in range(steps):
        chosen = torch.randperm(len(labels))[:TRAINING_BATCH]
        yield pictures[chosen], labels[chosen]


def accuracy(inference: poptorch.PoplarExecutor, pictures: Tensor, labels: Tensor) -> float:
    guesses = torch.cat([inference(batch).argmax(1) for batch in pictures.split(SERVING_BATCH)])
    return int((guesses == labels).sum()) / len(labels)


def report(metrics: TextIO, **values: float) -> None:
    """Add a line to the metrics at once, since the job's page shows them while it runs."""
    print(json.dumps(values), file=metrics, flush=True)
    print(json.dumps(values), flush=True)


def export(inference: poptorch.PoplarExecutor, pictures: Tensor, label: int, outputs: Path) -> None:
    """Write the model repository, and a request for the first of `pictures`, which shows `label`."""
    folder = outputs / "models" / "classifier"
    (folder / "1").mkdir(parents=True, exist_ok=True)
    inference.compileAndExport(str(folder / "1" / "executable.popef"), pictures, export_model=False)
    (folder / "config.pbtxt").write_text(CONFIG)
    tensor = {"name": "input_0", "datatype": "FP32", "shape": [1, 8, 8], "data": pictures[:1].tolist()}
    (outputs / "request.json").write_text(json.dumps({"id": f"digit-{label}", "inputs": [tensor]}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.003, help="the learning rate")
    parser.add_argument(
        "--steps", type=int, default=80, help=f"how many batches of {TRAINING_BATCH} to learn"
    )
    arguments = parser.parse_args()
    if arguments.steps < 1 or not arguments.lr > 0:
        parser.error("--lr and --steps must be more than 0.")
    outputs = Path(os.environ.get("PODBAY_OUTPUTS", "outputs"))
    outputs.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    pictures, labels = digits()
    model = Classifier()
    optimizer = poptorch.optim.AdamW(model.parameters(), lr=arguments.lr)
    training = poptorch.trainingModel(model.train(), optimizer=optimizer)
    with (outputs / "metrics.jsonl").open("w") as metrics:
        for step, batch in enumerate(batches(pictures[HELD_OUT:], labels[HELD_OUT:], arguments.steps), 1):
            loss = training(*batch)
            if step % STEPS_PER_LOSS == 0:
                report(metrics, step=step, loss=float(loss))
        training.detachFromDevice()  # the machine has one IPU, which the inference model needs now
        inference = poptorch.inferenceModel(model.eval())
        held_out = accuracy(inference, pictures[:HELD_OUT], labels[:HELD_OUT])
        report(metrics, step=arguments.steps, accuracy=held_out)
    export(inference, pictures[:SERVING_BATCH], int(labels[0]), outputs)


if __name__ == "__main__":
    main()
