"""torch.ops.poptorch: the SDK's operations that Graphcore's applications call by that name."""

from __future__ import annotations

import torch

from poptorch._compiler.name_scopes import pop_name_scope, push_name_scope
from poptorch._errors import require

CAST_TYPES = {"FLOAT": torch.float32, "FLOAT16": torch.float16, "INT32": torch.int32, "BOOL": torch.bool}


def internal_cast(tensor: torch.Tensor, dtype: str) -> torch.Tensor:
    require(dtype in CAST_TYPES, f"internal_cast takes one of {', '.join(CAST_TYPES)}, not {dtype!r}.")
    return tensor.to(CAST_TYPES[dtype], copy=True)


_library = torch.library.Library("poptorch", "DEF")
for _schema, _function in {
    "push_name_scope(str name) -> ()": push_name_scope,
    "pop_name_scope() -> ()": pop_name_scope,
    "internal_cast(Tensor tensor, str dtype) -> Tensor": internal_cast,
}.items():
    _library.impl(_library.define(_schema), _function, "CompositeImplicitAutograd")
