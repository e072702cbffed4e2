"""What each image's framework needs from pip."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Floor:
    """The oldest version of a package that the framework works with, and what an older pin gets instead."""

    oldest: str
    instead: str


@dataclass(frozen=True)
class Framework:
    # The SDK's wheel for it, if any.
    wheel: str | None = None
    # Distributions that the simulator answers for, with their versions.
    provided: dict[str, str] = field(default_factory=dict)
    # Packages that pip must not replace, each with the version that the real SDK has.
    kept: dict[str, str] = field(default_factory=dict)
    # Upper bounds that give way to a user's own pin.
    constraints: dict[str, str] = field(default_factory=dict)
    # Upper bounds that do not, because the framework breaks beyond them.
    limits: dict[str, str] = field(default_factory=dict)
    floors: dict[str, Floor] = field(default_factory=dict)
    # Declared needs that the image does not meet, and works without. pip would report them at every install.
    waived: dict[str, tuple[str, ...]] = field(default_factory=dict)


# The real Horovod and mpi4py need the SDK's MPI. These are the versions that Graphcore's examples pin.
SIMULATED_FOR_PYTORCH = {
    "poptorch": "3.3.0",
    "poptorch-geometric": "3.3.0",
    "horovod": "0.24.3",
    "mpi4py": "3.1.3",
}

FRAMEWORKS = {
    "pytorch": Framework(
        wheel="poptorch",
        provided=SIMULATED_FOR_PYTORCH,
        kept={"torch": "2.0.1", "torchvision": "0.15.2", **SIMULATED_FOR_PYTORCH},
        constraints={
            "accelerate": "<1",  # later ones need a newer huggingface-hub's API
            "datasets": "<3",  # 3.0 removed load_metric
            "huggingface-hub": "<0.26",  # 0.26 removed cached_download, which Optimum's diffusers imports
            **dict.fromkeys(("lightning", "pytorch-lightning"), "<2.1"),  # 2.1 removed the IPU strategy
            "setuptools": "<81",  # torch 2.0 imports pkg_resources
            "transformers": "<4.45",  # later ones go on to drop torch 2.0
        },
        limits={"numpy": "<2"},
        # The image's torch was compiled against 1.22. Older programs use np.int, which 1.24 removed.
        floors={"numpy": Floor(oldest="1.22", instead="1.23.5")},
        waived={"torch_geometric": ("scikit-learn",)},  # a few of its functions import it when called
    ),
    "tensorflow": Framework(
        wheel="tensorflow",
        provided={"tensorflow": "2.6.5"},
        kept={
            **dict.fromkeys(("tensorflow", "tensorflow-cpu"), "2.6.3"),
            **dict.fromkeys(("keras", "tensorboard", "tensorflow-estimator"), "2.6.0"),
        },
        constraints={
            "tensorflow-datasets": "<4.9",  # later ones need a newer protobuf
            "transformers": "<4.45",
        },
        limits={"numpy": "<1.24", "protobuf": "<3.21", "werkzeug": "<2.1", "wrapt": "<1.15"},
        # TensorFlow 1's programs pin 1.18, which has no build for this Python.
        floors={"numpy": Floor(oldest="1.19.3", instead="1.23.5")},
        waived={"tensorflow_cpu": ("clang", "numpy", "six", "termcolor", "typing-extensions", "wrapt")},
    ),
}
