"""Graphcore's tutorials and feature examples: where each is, how much data it gets, and what it prints."""

from __future__ import annotations

from pathlib import Path

from checks import WITH_DATA, Program, falls, number, prints
from tensorflow_programs import tensorflow_programs

SAME_CHECKPOINTS = (
    "python -c \"import torch; a, b = (torch.load(f'checkpoint-instance-{n}.pt') for n in (0, 1)); "
    "print('Same weights:', all(a[k].equal(b[k]) for k in a if k.endswith(('weight', 'bias'))))\""
)
COMPILES = prints("Graph compilation")
SAME_CLASS = prints(r"IPU predicted class: ([^\n]+)\n.*CPU predicted class: \1\n")
GRADIENT_NAMES = prints(r"tensor names:.*Gradient___fc1\.weight")
ALL_HALF = "--optimizer-half --stochastic-rounding --partials-half"


def find_root(checkout: Path) -> Path | None:
    """The folder that has simple_applications/: the top of the tutorials, or tutorials/ in the examples."""
    candidates = (checkout, checkout / "tutorials")
    return next((one for one in candidates if any(one.glob("simple_applications/pytorch/mnist/*.py"))), None)


def programs(root: Path) -> list[Program]:
    sdk_2 = (root / "tutorials/pytorch/tut1_basics").is_dir()
    others = [*_popart_programs(), *tensorflow_programs(sdk_2), *([] if sdk_2 else _other_programs())]
    present = [one for one in others if (root / one.folder / one.needs).is_dir()]
    return [*_pytorch_programs(sdk_2), *present]


def _popart_programs() -> list[Program]:
    folder, run = "simple_applications/popart/mnist", "ln -sfn ~/.torch/datasets/MNIST/raw data && python"
    learns = (falls("Loss=", 0.9), number("Accuracy=", 55))
    pipelined = "--num-ipus 4 --replication-factor 2 --pipeline"
    # With late gradients, the loss jumps about after the first epoch. NumPy gives that epoch's as 31.11.
    learns_late = (prints(r"Epoch #1\s+Loss=31\.1"), number("Accuracy=", 55))
    return [
        Program(folder, f"{run} popart_mnist.py --epochs 5", learns, 9600, 3200),
        Program(folder, f"{run} popart_mnist.py --epochs 5 {pipelined}", learns_late, 9600, 3200),
        Program(folder, f"{run} popart_mnist_conv.py --epochs 3", learns, 3200, 3200),
    ]


def _other_programs() -> list[Program]:
    packing = "4_small_graph_batching_with_packing"
    return [
        Program(
            "feature_examples/pytorch/popdist",
            f"poprun --num-instances=2 --num-replicas=4 {WITH_DATA} cifar-10 popdist_training.py --epochs=3"
            f" && {SAME_CHECKPOINTS}",
            (
                falls("Loss: ", 0.9),
                prints("(local replicas: 2.*){2}(Validation accuracy.*){2}Same weights: True"),
            ),
            train=512,
            test=256,
        ),
        Program(
            "feature_examples/pytorch/octconv",
            f"{WITH_DATA} cifar-10 octconv_example.py --conv-mode octave --epochs 3 --batches-per-step 10",
            (number("Accuracy on test set:", 50),),
            train=1600,
            test=800,
        ),
        Program(
            "feature_examples/pytorch/custom_op",
            '. "$IPUSIM_SDK_DIR/enable.sh" && make -C leaky_relu_example && python poptorch_custom_op.py',
            (falls("Loss: ", 0.9), number("Accuracy:", 50)),
            train=4800,
            test=10,
            # The tutorials keep it outside the program's folder, which is all that a workspace gets.
            needs="leaky_relu_example",
        ),
        Program(
            "feature_examples/popart/callbacks",
            "python callbacks.py",
            (number("'Add:0':", 0), number("'Mul:0':", 0)),
        ),
        Program(
            "tutorials/pytorch_geometric",
            f"{WITH_DATA} mutag {packing}/{packing}_code_only.py",
            (
                falls(r"Training Loss: +tensor\(", 0.5),
                prints(r"(x=\[400, 7\].*){2}accuracy = "),
            ),
        ),
    ]


def _pytorch_programs(sdk_2: bool) -> list[Program]:
    def tutorial(name: str, older_prefix: str) -> str:
        return f"tutorials/pytorch/{older_prefix if sdk_2 else ''}{name}"

    mnist, precision = "simple_applications/pytorch/mnist", tutorial("mixed_precision", "tut3_")
    loading = tutorial("efficient_data_loading", "tut2_")
    learns = (COMPILES, number("Accuracy on test set:", 50))
    learns_in_half = (COMPILES, number("Eval accuracy on IPU:", 50))
    throughput = (COMPILES, number("DataLoader throughput:", 0), number("IPU throughput:", 0))
    found = [
        Program(mnist, "python mnist_poptorch.py --epochs 2", learns, train=6000, test=800),
        Program(mnist, "python mnist_poptorch_code_only.py", learns, train=1600, test=800),
        Program(
            tutorial("basics", "tut1_"),
            "python walkthrough.py",
            (COMPILES, number("Eval accuracy:", 60), *([] if sdk_2 else [SAME_CLASS])),
            train=2400,
            test=640,
            writes=("classifier.pth", "confusion_matrix.png"),
        ),
        Program(loading, "python tuto_data_loading.py", throughput),
        Program(loading, "python tuto_data_loading.py --replicas 2 --synthetic-data", throughput),
        Program(
            tutorial("observing_tensors", "tut4_"),
            "python anchor_tensor_example.py",
            (GRADIENT_NAMES, prints("Saved histogram")),
            train=3000,
            test=10,
            writes=("GradientHistogram.png",),
        ),
        Program(
            tutorial("finetuning_bert", "tut_"),
            "python -c 'import popart, poptorch; from datasets import load_metric; "
            "from transformers import BertForQuestionAnswering as B; print(B.__name__)'",
            (prints("BertForQuestionAnswering"),),
            cannot_pass="it needs Graphcore's BERT-large weights and weeks of CPU; its imports work",
        ),
    ]
    if sdk_2:
        stops_there = prints(r"\.dtype == torch\.float16\s+AssertionError")
        reason = "it asserts SDK 2.4's rule that half with float gives half; it gets as far as that"
        command = f"python walkthrough.py --model-half --data-half {ALL_HALF}"
        return [
            *found,
            Program(precision, command, (stops_there,), 240, 320, cannot_pass=reason, exit_status=1),
        ]
    pipelining = "tutorials/pytorch/pipelining"
    return [
        *found,
        Program(precision, "python walkthrough.py", learns_in_half, train=240, test=320),
        Program(precision, f"python walkthrough.py --execution-half {ALL_HALF}", learns_in_half, 240, 320),
        Program(pipelining, "python mnist_pipeline.py", learns, train=8000, test=800),
        Program(
            pipelining, "python mnist_pipeline.py --strategy sharded --offload-optimiser", learns, 8000, 800
        ),
    ]
