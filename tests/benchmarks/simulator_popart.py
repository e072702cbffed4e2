"""The cost of a PopART training step on the simulator, against a plain PyTorch loop over the same batches.

Run it on the pytorch image's Python. It measures CPU time, and no IPU.
"""

import io
import statistics
import sys
import time
import warnings

import torch
from simulator import Mnist, print_row
from torch import nn

import popart

LIMIT = 1.2
ROUNDS = 15
# The name, the samples of a micro-batch, the updates of a step, the replicas, and the steps of accumulation.
WORKLOADS = [
    ("MNIST network, SGD, 50 × 8 images", 8, 50, 1, 1),
    ("The same, 4 replicas accumulating 2, 48 × 8 images", 8, 6, 4, 2),
]


def plain_step(network, images, labels, size, per_update):
    optimizer, batches = (
        torch.optim.SGD(network.parameters(), 0.01),
        list(zip(images.split(size), labels.split(size))),
    )

    def step():
        for count, (x, target) in enumerate(batches, start=1):
            nn.functional.cross_entropy(network(x), target).backward()
            if count % per_update == 0:
                optimizer.step()
                optimizer.zero_grad()

    return step


def simulated_step(network, images, labels, size, updates, replicas, accumulation):
    exported, mode = (
        io.BytesIO(),
        {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False},
    )
    torch.onnx.export(network, images[:size], exported, input_names=["x"], output_names=["y"], **mode)
    builder = popart.Builder(exported.getvalue())
    target = builder.addInputTensor("INT32", [size])
    loss = builder.aiGraphcore.nllloss([builder.aiOnnx.softmax(["y"]), target])
    options = popart.SessionOptions()
    options.enableReplicatedGraphs, options.replicatedGraphCount = True, replicas
    options.enableGradientAccumulation, options.accumulationFactor = True, accumulation
    device, flow = popart.DeviceManager().acquireAvailableDevice(replicas), popart.DataFlow(updates, [loss])
    session = popart.TrainingSession(
        builder.getModelProto(), flow, loss, popart.ConstSGD(0.01), device, userOptions=options
    )
    session.prepareDevice()
    session.weightsFromHost()
    stepio = popart.PyStepIO({"x": images.numpy(), target: labels.int().numpy()}, session.initAnchorArrays())
    return lambda: session.run(stepio)


def seconds(step):
    started = time.process_time()
    step()
    return time.process_time() - started


def main():
    warnings.simplefilter("ignore")
    within = True
    for name, size, updates, replicas, accumulation in WORKLOADS:
        network, data = Mnist().layers[:-1], Mnist.inputs(size * updates * replicas * accumulation)
        steps = [
            plain_step(network, *data, size, replicas * accumulation),
            simulated_step(network, *data, size, updates, replicas, accumulation),
        ]
        _, *rounds = ([seconds(step) for step in steps] for _ in range(ROUNDS + 1))  # the first allocates
        ratio = statistics.median(simulated / plain for plain, simulated in rounds)
        print_row(name, f"{statistics.median(plain for plain, _ in rounds) * 1000:,.0f} ms", f"{ratio:.2f} ×")
        within &= ratio <= LIMIT
    sys.exit(0 if within else f"A step costs more than {LIMIT} × a plain loop.")


if __name__ == "__main__":
    main()
