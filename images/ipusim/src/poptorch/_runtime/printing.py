"""What ipu_print_tensor prints each time that it runs."""

from __future__ import annotations

import json

import torch

FLOAT_FORMATS = {"auto": None, "fixed": "f", "scientific": "e", "none": "g"}


def print_tensor(
    tensor: torch.Tensor, title: str, print_gradient: bool = False, style: str = "{}"
) -> torch.Tensor:
    """Print a tensor, and in the backward pass its gradient. `style` is the JSON of _text's arguments."""

    def show(values: torch.Tensor, label: str) -> None:
        text = _text(values.detach(), **json.loads(style))
        print(f"{label}: {text}" if label else text)

    show(tensor, title)
    if print_gradient and tensor.requires_grad:
        tensor = tensor.view_as(tensor)  # a hook on a weight itself would stay
        tensor.register_hook(lambda gradient: show(gradient, f"{title}_gradient"))
    return tensor


def _text(
    tensor: torch.Tensor,
    threshold: int = 1000,
    edge_items: int = 3,
    width: int = 80,
    digits: int = 4,
    float_format: str = "auto",
    separator: str = ", ",
    brackets: str = "[]",
) -> str:
    import numpy  # only printing needs it

    code = FLOAT_FORMATS[float_format]
    text = numpy.array2string(
        tensor.numpy(),
        max_line_width=width or 2**31,
        precision=digits,
        separator=separator,
        prefix="tensor(",
        formatter={"float_kind": lambda number: f"{number:.{digits}{code}}"} if code else None,
        threshold=threshold or tensor.numel(),
        edgeitems=edge_items,
    )
    return f"tensor({text.translate({ord('['): brackets[0], ord(']'): brackets[1]})})"
