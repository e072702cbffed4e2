"""Reads a model's config.pbtxt, and says which of its versions to serve."""

from __future__ import annotations

import math
from pathlib import Path

import charset_normalizer
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from ipusim_serving import versions
from ipusim_serving.errors import LoadError

FILE = "config.pbtxt"
EXECUTABLE = "executable.popef"
BACKEND = "poplar"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Ignoring one of these would change what a caller gets.
REFUSED = ("sequence_batching", "ensemble_scheduling", "batch_input", "batch_output")


def read(path: Path) -> ModelConfig:
    # With next to no sample to judge and no limit on its mess, the first encoding that fits wins.
    text = charset_normalizer.from_path(
        path, cp_isolation=ENCODINGS, steps=1, chunk_size=1, threshold=math.inf
    ).best()
    if text is None:
        raise LoadError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    try:
        config = text_format.ParseLines(str(text).splitlines(), ModelConfig())
    except text_format.ParseError as error:
        raise LoadError(f"{path}:{str(error).rstrip('.')}. Correct that line.") from None
    _check(path, config)
    config.backend = BACKEND
    return config


def _check(path: Path, config: ModelConfig) -> None:
    for field, _ in config.ListFields():
        if field.name in REFUSED:
            raise LoadError(f"{path} has {field.name}, which this server does not support. Remove it.")
    if config.model_transaction_policy.decoupled:
        raise LoadError(f"{path} asks for decoupled responses. Remove model_transaction_policy.")
    if (backend := config.backend or config.platform or BACKEND) != BACKEND:
        raise LoadError(
            f"{path} is for {backend}, and this server runs only PopEF executables. "
            f'Export the model with compileAndExport, and write backend: "{BACKEND}".'
        )
    if config.max_batch_size < 0:
        raise LoadError(f"{path} has a negative max_batch_size. Make it 0 or more.")


def executables(folder: Path, config: ModelConfig) -> dict[int, Path]:
    """The executable of each version that version_policy chooses: by default, the latest."""
    name = config.default_model_filename or EXECUTABLE
    found, policy = versions.folders(folder), config.version_policy
    if not found:
        raise LoadError(f"{folder} has no numbered version. Export the model to {folder / '1' / name}.")
    if policy.HasField("all"):
        chosen = list(found)
    elif policy.HasField("specific"):
        chosen = sorted(policy.specific.versions)
    else:
        chosen = list(found)[-(policy.latest.num_versions or 1) :]
    if not chosen or not set(chosen) <= set(found):
        raise LoadError(
            f"The version_policy in {folder / FILE} asks for the versions {chosen}. "
            f"Choose from those that exist: {list(found)}."
        )
    paths = {number: found[number] / name for number in chosen}
    for path in paths.values():
        if not path.is_file():
            raise LoadError(f"{path} is missing. Export the model to that file with compileAndExport.")
    return paths
