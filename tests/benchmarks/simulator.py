"""The cost of a training step on the simulator, against a plain float32 PyTorch loop over the same data.

Run it on the pytorch image's Python, with transformers installed. It measures the CPU, and no IPU.
"""

import argparse
import copy
import statistics
import sys
import time

import torch
import transformers
from torch import nn

import poptorch

LIMITS = {"float32": 1.15, "half": 1.5, "half, stochastic rounding": 1.5}


class Mnist(nn.Module):
    """The sizes of the network in Graphcore's MNIST example."""

    def __init__(self):
        super().__init__()
        convolutions = [
            nn.Sequential(nn.Conv2d(a, b, 3), nn.MaxPool2d(2), nn.ReLU()) for a, b in [(1, 32), (32, 64)]
        ]
        head = [
            nn.Flatten(),
            nn.Linear(1600, 128),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(128, 10),
            nn.Softmax(1),
        ]
        self.layers = nn.Sequential(*convolutions, *head)

    def forward(self, images, labels):
        return nn.functional.cross_entropy(self.layers(images), labels)


class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        self.bert = transformers.BertForSequenceClassification(transformers.BertConfig())

    def forward(self, tokens, labels):
        return self.bert(tokens, labels=labels).loss


def plain_step(model, make_optimizer, inputs, iterations, accumulation):
    optimizer = make_optimizer(torch.optim, model)
    micro_batches = list(zip(*(tensor.chunk(iterations * accumulation) for tensor in inputs)))

    def step():
        for index, micro_batch in enumerate(micro_batches, start=1):
            loss = model(*micro_batch)
            (loss / accumulation if accumulation > 1 else loss).backward()
            if index % accumulation == 0:
                optimizer.step()
                optimizer.zero_grad()

    return step


def simulated_step(model, make_optimizer, inputs, iterations, accumulation, variant):
    options = poptorch.Options().deviceIterations(iterations).showCompilationProgressBar(False)
    options.Training.gradientAccumulation(accumulation)
    options.Precision.enableStochasticRounding("stochastic" in variant)
    if isinstance(model, Bert):  # it does not fit on one IPU
        options.setExecutionStrategy(poptorch.ShardedExecution())
        for index, layer in enumerate(model.bert.bert.encoder.layer):
            poptorch.BeginBlock(layer, ipu_id=1 + index // 4)
    if "half" in variant:
        model.half()
        inputs = [tensor.half() if tensor.is_floating_point() else tensor for tensor in inputs]
    wrapped = poptorch.trainingModel(model, options, make_optimizer(poptorch.optim, model))
    return lambda: wrapped(*inputs)


def compare(name, model, rounds, clock, *setting):
    """Time the variants in turn, so that a busy moment falls on all alike, and take the median ratio."""
    steps = {"plain": plain_step(copy.deepcopy(model), *setting)}
    steps.update({variant: simulated_step(copy.deepcopy(model), *setting, variant) for variant in LIMITS})
    seconds = {variant: [] for variant in steps}
    for _ in range(rounds + 1):
        for variant, step in steps.items():
            started = clock()
            step()
            seconds[variant].append(clock() - started)
    plain = seconds["plain"][1:]  # the first round compiles and allocates
    ratios = {one: statistics.median(a / b for a, b in zip(seconds[one][1:], plain)) for one in LIMITS}
    cells = [
        name,
        f"{statistics.median(plain) * 1000:,.1f} ms",
        *(f"{ratio:.2f} ×" for ratio in ratios.values()),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return all(ratio <= LIMITS[variant] for variant, ratio in ratios.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="on a busy machine, with OMP_NUM_THREADS=1")
    parser.add_argument("--only", choices=["mnist", "bert"])
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    torch.manual_seed(0)

    def sgd(family, model):
        return family.SGD(model.parameters(), lr=0.05)

    def adamw(family, model):
        return family.AdamW(model.parameters(), lr=1e-5)

    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} thread(s)\n")
    print(f"| One call | Plain loop | {' | '.join(map(str.capitalize, LIMITS))} |\n{'|---' * 5}|")
    within = []
    if arguments.only != "bert":
        for iterations, rounds in [(50, 20), (1, 500)]:
            inputs = [torch.randn(8 * iterations, 1, 28, 28), torch.randint(10, (8 * iterations,))]
            name = f"MNIST network, SGD, {iterations} × 8 images"
            within.append(compare(name, Mnist(), rounds, clock, sgd, inputs, iterations, 1))
    if arguments.only != "mnist":
        inputs = [torch.randint(30000, (8, 128)), torch.randint(2, (8,))]
        name = "BERT-base, AdamW, 2 × 4 sequences of 128"
        within.append(compare(name, Bert(), 5, clock, adamw, inputs, 1, 2))
    sys.exit(0 if all(within) else f"A step costs more than its limit: {LIMITS}")


if __name__ == "__main__":
    main()
