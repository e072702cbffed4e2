"""Model Runtime's high-level API: runs an exported executable without the program that made it."""

from model_runtime._config import DeviceWaitConfig, DeviceWaitStrategy, ModelRunnerConfig
from model_runtime._memory import DataDesc, InputMemoryView, OutputFutureMemory, OutputMemoryView
from model_runtime._runner import ModelRunner, PopefPaths

__all__ = [
    "DataDesc",
    "DeviceWaitConfig",
    "DeviceWaitStrategy",
    "InputMemoryView",
    "ModelRunner",
    "ModelRunnerConfig",
    "OutputFutureMemory",
    "OutputMemoryView",
    "PopefPaths",
]


def __getattr__(name: str) -> object:
    raise AttributeError(f"model_runtime.{name} is not simulated. These are: {', '.join(__all__)}.")
