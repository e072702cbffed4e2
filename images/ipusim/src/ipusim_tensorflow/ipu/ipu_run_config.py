"""How an estimator uses the IPUs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tensorflow_estimator.python.estimator import run_config

from ipusim_tensorflow.models.options import positive
from ipusim_tensorflow.refusals import other_names

__all__ = ["IPURunConfig", "RunConfig"]
__getattr__ = other_names(__name__)


@dataclass(frozen=True)
class IPURunConfig:
    iterations_per_loop: int = 1
    # An IPUConfig. With none, the estimator selects num_replicas × num_shards IPUs.
    ipu_options: Any = None
    num_replicas: int = 1
    num_shards: int = 1
    prefetch_depth: int | None = None

    def __post_init__(self) -> None:
        for name in ("iterations_per_loop", "num_replicas", "num_shards"):
            positive(name, getattr(self, name))


class RunConfig(run_config.RunConfig):
    def __init__(self, ipu_run_config: IPURunConfig | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.train_distribute or self.eval_distribute:
            raise NotImplementedError("An estimator's distribution is not simulated. Use num_replicas.")
        self.ipu_run_config = ipu_run_config or IPURunConfig()
