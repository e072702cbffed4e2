"""The time and peak memory of a training step on the simulator, against a plain float32 PyTorch loop.

Run it on the pytorch image's Python, with transformers installed. It measures the CPU, and no IPU.
Transformers and PopTorch are imported where they are used, so that a process's memory has only what it needs.
"""

import argparse
import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

TIME_LIMITS = {"float32": 1.15, "half": 1.5, "half, stochastic rounding": 1.5}
MEMORY_LIMIT = 1.15
STEPS_FOR_MEMORY = 3
PROCESSES_FOR_MEMORY = 3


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

    @staticmethod
    def inputs(samples):
        return [torch.randn(samples, 1, 28, 28), torch.randint(10, (samples,))]


class Dense(nn.Module):
    """Nearly all of its memory is weights, so a second copy of them would show."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Sequential(nn.Linear(2048, 2048), nn.ReLU()) for _ in range(12)))

    def forward(self, x, target):
        return nn.functional.mse_loss(self.layers(x), target)

    @staticmethod
    def inputs(samples):
        return [torch.randn(samples, 2048), torch.randn(samples, 2048)]


class Bert(nn.Module):
    def __init__(self):
        import transformers

        super().__init__()
        self.bert = transformers.BertForSequenceClassification(transformers.BertConfig())

    def forward(self, tokens, labels):
        return self.bert(tokens, labels=labels).loss

    @staticmethod
    def inputs(samples):
        return [torch.randint(30000, (samples, 128)), torch.randint(2, (samples,))]


def sgd(family, model):
    return family.SGD(model.parameters(), lr=0.05)


def adamw(family, model):
    return family.AdamW(model.parameters(), lr=1e-5)


@dataclass
class Workload:
    name: str
    model: type
    optimizer: Callable
    micro_batch: int
    rounds: int
    iterations: int = 1
    accumulation: int = 1

    def step(self, variant):
        """A function that makes one call, on a new model whose weights and data are the same each time."""
        torch.manual_seed(0)
        model, inputs = (
            self.model(),
            self.model.inputs(self.micro_batch * self.iterations * self.accumulation),
        )
        if variant == "plain":
            return plain_step(self, model, inputs)
        return simulated_step(self, model, inputs, variant)


WORKLOADS = [
    Workload("MNIST network, SGD, 50 × 8 images", Mnist, sgd, 8, rounds=20, iterations=50),
    Workload("MNIST network, SGD, 1 × 8 images", Mnist, sgd, 8, rounds=500),
    Workload("12 dense layers of 2,048, SGD, 64 samples", Dense, sgd, 64, rounds=15),
    Workload("BERT-base, AdamW, 2 × 4 sequences of 128", Bert, adamw, 4, rounds=5, accumulation=2),
]


def plain_step(workload, model, inputs):
    optimizer, accumulation = workload.optimizer(torch.optim, model), workload.accumulation
    micro_batches = list(zip(*(tensor.split(workload.micro_batch) for tensor in inputs)))

    def step():
        for index, micro_batch in enumerate(micro_batches, start=1):
            loss = model(*micro_batch)
            (loss / accumulation if accumulation > 1 else loss).backward()
            if index % accumulation == 0:
                optimizer.step()
                optimizer.zero_grad()

    return step


def simulated_step(workload, model, inputs, variant):
    import poptorch

    options = poptorch.Options().deviceIterations(workload.iterations).showCompilationProgressBar(False)
    options.Training.gradientAccumulation(workload.accumulation)
    options.Precision.enableStochasticRounding("stochastic" in variant)
    if isinstance(model, Bert):  # it does not fit on one IPU
        options.setExecutionStrategy(poptorch.ShardedExecution())
        for index, layer in enumerate(model.bert.bert.encoder.layer):
            poptorch.BeginBlock(layer, ipu_id=1 + index // 4)
    if "half" in variant:
        model.half()
        inputs = [tensor.half() if tensor.is_floating_point() else tensor for tensor in inputs]
    wrapped = poptorch.trainingModel(model, options, workload.optimizer(poptorch.optim, model))
    return lambda: wrapped(*inputs)


def time_ratio(workload, variant, clock):
    """The plain loop's seconds, and the median ratio. They take turns, so a busy moment falls on both."""
    steps = {one: workload.step(one) for one in ("plain", variant)}
    seconds = {one: [] for one in steps}
    for _ in range(workload.rounds + 1):
        for one, step in steps.items():
            started = clock()
            step()
            seconds[one].append(clock() - started)
    plain, simulated = (times[1:] for times in seconds.values())  # the first round compiles and allocates
    return statistics.median(plain), statistics.median(a / b for a, b in zip(simulated, plain))


def train_and_read_peak(workload, variant):
    step = workload.step(variant)
    for _ in range(STEPS_FOR_MEMORY):
        step()
    # Unlike ru_maxrss, this does not start from the parent's figure.
    return int(re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[1]) / 1024


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_mib(workload, variant):
    """The most that a whole process holds, from its imports through compiling to its last step."""
    peaks = [in_new_process(train_and_read_peak, workload, variant) for _ in range(PROCESSES_FOR_MEMORY)]
    return statistics.median(peaks)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="on a busy machine, with OMP_NUM_THREADS=1")
    parser.add_argument("--only", choices=["mnist", "dense", "bert"])
    parser.add_argument("--float32", action="store_true", help="leave out half precision")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    workloads = [one for one in WORKLOADS if arguments.only in (None, one.model.__name__.lower())]
    variants = ["float32"] if arguments.float32 else list(TIME_LIMITS)
    misses = []

    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} thread(s)\n")
    print_row("Time of one call", "Plain loop", *map(str.capitalize, variants))
    print("|---" * (2 + len(variants)) + "|")
    for workload in workloads:
        plain, ratios = zip(*(in_new_process(time_ratio, workload, variant, clock) for variant in variants))
        print_row(workload.name, f"{plain[0] * 1000:,.1f} ms", *(f"{ratio:.2f} ×" for ratio in ratios))
        misses += [
            f"{workload.name}: time in {variant} is over {TIME_LIMITS[variant]} ×"
            for variant, ratio in zip(variants, ratios)
            if ratio > TIME_LIMITS[variant]
        ]

    print("\n| Peak memory | Plain loop | Float32 |\n|---|---|---|")
    for workload in workloads:
        plain, simulated = (peak_mib(workload, variant) for variant in ("plain", "float32"))
        print_row(workload.name, f"{plain:,.0f} MiB", f"{simulated / plain:.2f} ×")
        if simulated / plain > MEMORY_LIMIT:
            misses.append(f"{workload.name}: peak memory is over {MEMORY_LIMIT} ×")
    sys.exit("\n".join(misses) or None)


if __name__ == "__main__":
    main()
