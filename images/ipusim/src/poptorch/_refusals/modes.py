"""The modes that the SDK lacks, of operations that it has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from poptorch._refusals.operations import BY_MASK


@dataclass
class Call:
    """One use of an operation that reads something other than constants."""

    # By the names in its schema, with defaults filled in.
    arguments: dict[str, Any]
    reads: list[torch.Tensor]
    writes: list[torch.Tensor]
    results: list[torch.Tensor]
    is_constant: Callable[[torch.Tensor], bool]
    is_strided_slice: Callable[[torch.Tensor], bool]

    def __getitem__(self, name: str) -> Any:
        return self.arguments.get(name)


@dataclass(frozen=True)
class Mode:
    operations: tuple[str, ...]
    applies: Callable[[Call], object]
    what: str
    remedy: str
    # Otherwise the sources disagree, or are silent, and the model runs with a warning.
    certain: bool = True


ANY = ()
RECURRENT = ("rnn_tanh", "rnn_relu", "lstm", "gru")
CLASS_LOSSES = ("nll_loss", "nll_loss_nd", "nll_loss2d", "cross_entropy_loss")
BAGS = ("embedding_bag", "_embedding_bag")
ARITHMETIC = ("add", "sub", "rsub", "mul", "floor_divide", "remainder", "fmod", "pow", "matmul", "mm", "bmm")
TRANSPOSED = ("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
POOLS_WITH_INDICES = ("max_pool1d_with_indices", "max_pool2d_with_indices", "max_pool3d_with_indices")
NO_REDUCTION = 0


def _in_8_bits(call: Call) -> bool:
    return all(tensor.dtype in (torch.int8, torch.uint8) for tensor in (*call.reads, *call.results))


def _not_one_whole_factor(call: Call) -> bool:
    measured = [after / before for after, before in zip(call.results[0].shape[2:], call.reads[0].shape[2:])]
    factors = call["scale_factors"] or measured
    return len(set(factors)) > 1 or factors[0] % 1 != 0


def _assigns_a_row_to_each_true(call: Call) -> bool:
    indices = [index for index in call["indices"] if index is not None]
    masks = [index for index in indices if index.dtype == torch.bool]
    unindexed = call["self"].dim() - len(indices) - sum(mask.dim() - 1 for mask in masks)
    rows = call["values"].shape[: max(call["values"].dim() - unindexed, 0)]
    return rows.numel() > 1 and not all(map(call.is_constant, masks))


MODES = (
    Mode(
        RECURRENT,
        lambda call: call["num_layers"] > 1,
        "a recurrent layer with num_layers above 1",
        "Chain several layers of one each.",
    ),
    Mode(
        RECURRENT,
        lambda call: call["dropout"],
        "a recurrent layer with dropout",
        "Set dropout=0, and put nn.Dropout between the layers.",
    ),
    Mode(
        RECURRENT,
        lambda call: call["bidirectional"],
        "a bidirectional recurrent layer",
        "Run a second layer on the flipped sequence, flip its output back, and join the two with torch.cat.",
    ),
    Mode(
        ("rnn_tanh", "rnn_relu", "lstm"),
        lambda call: not call["has_biases"],
        "an RNN or LSTM with bias=False",
        "Give it biases, and set them to zero with requires_grad=False.",
    ),
    Mode(
        CLASS_LOSSES,
        lambda call: call["weight"] is not None,
        "class weights in NLL or cross entropy",
        "Take the loss with reduction='none', multiply it by weight[target], and pass that to identity_loss.",
    ),
    Mode(
        ("ctc_loss",),
        lambda call: call["reduction"] == NO_REDUCTION,
        "CTC loss with reduction='none'",
        "Use 'sum' or 'mean'.",
    ),
    Mode(
        ("ctc_loss",),
        lambda call: call["targets"].dim() != 2,
        "CTC loss with concatenated targets",
        "Pad the targets, and stack them as [batch, length].",
    ),
    Mode(("embedding", *BAGS), lambda call: call["sparse"], "a sparse embedding", "Set sparse=False."),
    Mode(
        ("embedding", *BAGS),
        lambda call: call["scale_grad_by_freq"],
        "an embedding with scale_grad_by_freq",
        "Set scale_grad_by_freq=False.",
    ),
    Mode(
        BAGS,
        lambda call: call["padding_idx"] not in (None, -1),
        "an embedding bag with padding_idx",
        "Use nn.Embedding, and sum its rows under a mask.",
    ),
    Mode(
        BAGS,
        lambda call: not call.is_constant(call["offsets"]),
        "an embedding bag whose offsets are not constant",
        "Pass bags of one length, as a 2-D input with no offsets.",
    ),
    Mode(
        ("resize", "resize_as"), lambda call: True, "resizing a tensor in place", "Use reshape, or a slice."
    ),
    Mode(("triu",), lambda call: True, "triu of anything but a constant", BY_MASK.format("triu")),
    Mode(
        ("upsample_linear1d", "upsample_trilinear3d"),
        lambda call: True,
        "linear or trilinear upsampling",
        "Use mode='nearest'.",
    ),
    Mode(
        ("upsample_bicubic2d",),
        lambda call: call["align_corners"],
        "bicubic upsampling with align_corners",
        "Set align_corners=False.",
    ),
    Mode(
        ("upsample_bilinear2d",),
        _not_one_whole_factor,
        "bilinear upsampling by uneven or fractional factors",
        "Scale height and width by one whole number, or use mode='nearest' or 'bicubic'.",
    ),
    Mode(
        ARITHMETIC,
        lambda call: len(call.reads) > 1 and _in_8_bits(call),
        "arithmetic between 8-bit integers",
        "Cast them first, with int(), half() or float().",
    ),
    Mode(
        ANY,
        lambda call: any(map(call.is_strided_slice, call.writes)),
        "an in-place change of a slice that has a step",
        "Build the result with torch.stack or torch.where.",
    ),
    Mode(
        ANY,
        lambda call: any(one.numel() == 0 for one in call.reads + call.results[:1]),
        "an empty slice, or any tensor of no elements",
        "Skip the operation with a Python `if` on the shape.",
    ),
    Mode(
        ARITHMETIC,
        lambda call: len(call.reads) == 1 and _in_8_bits(call),
        "arithmetic on 8-bit integers",
        "Cast them first, with int(), half() or float().",
        certain=False,
    ),
    Mode(
        ("lstm",),
        lambda call: call["hx"][0].shape[-1] != call["hx"][1].shape[-1],
        "an LSTM with proj_size",
        "Put an nn.Linear after a plain LSTM.",
        certain=False,
    ),
    Mode(
        ("index_put",),
        _assigns_a_row_to_each_true,
        "tensor[mask] = values, with a value for each true element",
        "Use torch.where, with values of the full shape.",
        certain=False,
    ),
    Mode(("topk",), lambda call: not call["sorted"], "topk with sorted=False", "Let it sort.", certain=False),
    Mode(
        TRANSPOSED,
        lambda call: any(step != 1 for step in call["dilation"]),
        "a transposed convolution with dilation",
        "Set dilation=1.",
        certain=False,
    ),
    Mode(
        POOLS_WITH_INDICES,
        lambda call: True,
        "max pooling with return_indices",
        "Set return_indices=False.",
        certain=False,
    ),
    Mode(
        ("batch_norm", "group_norm", "instance_norm", "layer_norm"),
        lambda call: call["weight"] is None,
        "a normalisation with no weights",
        "Set affine=True, or elementwise_affine=True.",
        certain=False,
    ),
)
