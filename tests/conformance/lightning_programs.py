"""The programs of graphcore/pytorch-lightning-examples, and their later copies in graphcore/examples."""

from __future__ import annotations

from pathlib import Path

from checks import WITH_DATA, Program, falls, number, prints

IN_EXAMPLES = "vision/cnns/pytorch-lightning"
LOSS = "loss=(?!nan)"
RUN = f"{WITH_DATA} fashion-here"


def _tutorials(folder: str, inside: str, options_script: str, options_images: int) -> list[Program]:
    run = f"cd {inside} && python ../../with_data.py fashion-here" if inside else RUN
    # These two make so few calls that no earlier loss is shown. An untrained network's is 2.3.
    learned = (number("loss=", 0, 1.2), prints("Epoch 0: 100%"))
    return [
        Program(folder, f"{run} custom_losses.py", (number("difference", -0.02, 0.02),), 16, 16),
        Program(folder, f"{run} simple_lightning_ipu.py", (falls(LOSS, 0.6),), 3200, 320),
        Program(folder, f"{run} {options_script}", learned, options_images, 16, ipus=16),
        Program(folder, f"{run} pipelined_ipu.py", learned, 25600, 16),
    ]


def lightning_programs(checkout: Path) -> list[Program]:
    if (checkout / IN_EXAMPLES).is_dir():
        return _tutorials(IN_EXAMPLES, "tutorials", "ipu_strategy_and_dataloading.py", 19200)
    if not (checkout / "tutorials/simple_lightning_ipu.py").exists():
        return []
    return [
        *_tutorials("tutorials", "", "ipu_options_and_dataloading.py", 38400),
        Program(
            "code-examples/fashion-mnist",
            f"{RUN} train.py --num-epochs 1 --ipus 1",
            (number("loss=", 0, 2.2), prints("Epoch 0: 100%")),
            train=16,
            test=1000,
        ),
        Program(
            "code-examples/shakespeare-rnn",
            f"{WITH_DATA} verse train.py --epochs 1",
            # The loss is a sum over 19 letters, each of which starts at ln 100.
            (number("loss=", 0, 20), prints("Output:")),
            ipus=16,
        ),
    ]
