"""tensorflow.python.ipu on simulated IPUs."""

import importlib as _importlib
import sys as _sys

from ipusim_tensorflow.refusals import other_names as _other_names
from ipusim_tensorflow.sessions import running as _running

from . import (
    config,
    distributed,
    gradient_accumulation,
    ipu_compiler,
    ipu_estimator,
    ipu_infeed_queue,
    ipu_outfeed_queue,
    ipu_pipeline_estimator,
    ipu_run_config,
    ipu_session_run_hooks,
    ipu_strategy,
    loops,
    ops,
    optimizers,
    scopes,
    serving,
    utils,
)
from .ops import pipelining_ops

# SDK 2.4's names for keras.ipu and distributed.
keras = _importlib.import_module("keras.ipu")
horovod = _sys.modules[f"{__name__}.horovod"] = distributed
_sys.modules[f"{__name__}.horovod.popdist_strategy"] = distributed.popdist_strategy

__all__ = [
    "config",
    "distributed",
    "gradient_accumulation",
    "horovod",
    "ipu_compiler",
    "ipu_estimator",
    "ipu_infeed_queue",
    "ipu_outfeed_queue",
    "ipu_pipeline_estimator",
    "ipu_run_config",
    "ipu_session_run_hooks",
    "ipu_strategy",
    "keras",
    "loops",
    "ops",
    "optimizers",
    "pipelining_ops",
    "scopes",
    "serving",
    "utils",
]
__getattr__ = _other_names(__name__)

_running.install()
