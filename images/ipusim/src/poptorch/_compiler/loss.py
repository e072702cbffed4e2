"""Finds the loss in the graph."""

from __future__ import annotations

from poptorch._compiler.graph import Graph, Node
from poptorch._errors import BACK_END, Error

LOSSES = frozenset(
    {"identity_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits", "kl_div"}
    | {"nll_loss", "nll_loss_nd", "nll_loss2d", "cross_entropy_loss", "poisson_nll_loss", "ctc_loss"}
    | {"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"}
    | {"margin_ranking_loss", "multi_margin_loss", "multilabel_margin_loss", "soft_margin_loss"}
    | {"triplet_margin_loss", "hinge_embedding_loss", "cosine_embedding_loss"}
)


def find_loss(graph: Graph) -> int:
    """The position of the one loss operation that feeds no other."""
    upstream: dict[int, set[int]] = {}
    final: set[int] = set()
    for position, node in enumerate(graph.nodes):
        feeding = set().union(*(upstream.get(graph.storage(value), ()) for value in node.reads))
        if node.name in LOSSES:
            final = final - feeding | {position}
            feeding.add(position)
        for value in node.results if feeding else ():
            upstream.setdefault(graph.storage(value), set()).update(feeding)
    if not final:
        raise Error(
            "Couldn't find a loss in graph. A training model computes its loss inside forward, with one of "
            "PyTorch's losses or with poptorch.identity_loss(x, reduction). Check that the labels are "
            "passed, and that the model is in train() mode if forward depends on that.",
            BACK_END,
        )
    if len(final) > 1:
        found = ", ".join(_describe(graph.nodes[position]) for position in sorted(final))
        raise Error(
            f"Multiple independent losses found in graph: {found}. Combine them, and mark the result: "
            'poptorch.identity_loss(first + second, reduction="none").',
            BACK_END,
        )
    return final.pop()


def _describe(node: Node) -> str:
    return f"{node.name} in {node.scope}" if node.scope else node.name
