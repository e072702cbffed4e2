import math

import pytest
import torch
import torch_geometric.utils
import torch_scatter
from hypothesis import given, settings
from hypothesis import strategies as st
from models import on_ipu

BY_HAND = {
    "sum": sum,
    "mean": lambda values: sum(values) / max(len(values), 1),
    "mul": math.prod,
    "max": lambda values: max(values, default=0),
    "min": lambda values: min(values, default=0),
}


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-4, 4)), max_size=7), st.sampled_from(list(BY_HAND)))
def test_each_group_is_reduced_along_any_dimension(pairs, reduce):
    pairs.sort(key=lambda pair: pair[0])
    index, src = torch.tensor(pairs, dtype=torch.long).reshape(-1, 2).t()
    expected = [float(BY_HAND[reduce]([value for at, value in pairs if at == group])) for group in range(4)]
    wide = src.float().reshape(1, -1, 1).expand(2, -1, 3)
    result = torch_scatter.scatter(wide, index, dim=-2, dim_size=4, reduce=reduce)
    torch.testing.assert_close(result, torch.tensor(expected).reshape(1, 4, 1).expand(2, 4, 3))
    starts = torch.searchsorted(index.contiguous(), torch.arange(5))
    assert torch_scatter.segment_csr(src.float(), starts, reduce=reduce).tolist() == pytest.approx(expected)


def test_of_equal_extremes_the_first_gets_the_gradient():
    src = torch.tensor([0.0, 0.0, -3.0, -1.0], requires_grad=True)
    values, positions = torch_scatter.scatter_max(src, torch.tensor([0, 0, 2, 2]))
    values.sum().backward()
    assert (values.tolist(), positions.tolist(), src.grad.tolist()) == ([0, 0, -1], [0, 4, 3], [1, 0, 0, 1])


def test_out_takes_part_and_holds_the_result():
    src, index = torch.tensor([1.0, 5.0, 2.0]), torch.tensor([0, 0, 1])
    for function, expected in [("scatter_max", [5, 3, 3]), ("scatter_add", [9, 5, 3])]:
        out = torch.full((3,), 3.0)
        getattr(torch_scatter, function)(src, index, out=out)
        assert out.tolist() == expected
    softmax = torch.cat([src[:2].softmax(0), torch.ones(1)])
    torch.testing.assert_close(torch_scatter.scatter_softmax(src, index), softmax)


@pytest.mark.parametrize("reduce", BY_HAND)
def test_it_runs_on_the_ipu(reduce):
    def scatter(self, src, index):
        return torch_scatter.scatter(src, index, dim=0, dim_size=4, reduce=reduce)

    inputs = (torch.randn(5, 2), torch.tensor([3, 0, 0, 1, 3]))
    torch.testing.assert_close(on_ipu(scatter)(*inputs), scatter(None, *inputs))


@pytest.mark.parametrize(
    ("name", "of_a_group", "of_none"),
    [("scatter_logsumexp", torch.logsumexp, -math.inf), ("scatter_std", torch.std, 0.0)],
)
def test_a_composite_reduction_and_its_gradient(name, of_a_group, of_none):
    def scatter(self, src, index):
        return getattr(torch_scatter.composite, name)(src, index, dim=0, dim_size=3)

    src, index = torch.randn(5, 2).mul(100).requires_grad_(), torch.tensor([2, 0, 0, 2, 2])
    first, last = (of_a_group(src[index == group], 0) for group in (0, 2))
    expected = torch.stack([first, torch.full((2,), of_none), last])
    torch.testing.assert_close(on_ipu(scatter)(src, index), expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(one[::2].sum(), src) for one in (scatter(None, src, index), expected))
    )


def test_an_operation_of_the_compiled_package_is_traced_as_the_simulators():
    # The real package takes minutes to build. This declares the operation as it does, with no kernel.
    library = torch.library.Library("torch_scatter", "DEF")
    library.define("scatter_max(Tensor _0, Tensor _1, int _2, Tensor? _3, int? _4) -> (Tensor _0, Tensor _1)")
    wrapped = on_ipu(lambda self, src, index: torch.ops.torch_scatter.scatter_max(src, index, 0, None, 2))
    values, positions = wrapped(torch.tensor([1.0, 5.0, 2.0]), torch.tensor([0, 0, 1]))
    assert (values.tolist(), positions.tolist()) == ([5, 2], [1, 2])


def test_pygs_functions_still_compile_to_torchscript():
    src, index = torch.tensor([1.0, 5.0, 2.0]), torch.tensor([0, 0, 1])
    assert torch.jit.script(torch_geometric.utils.scatter)(src, index, reduce="max").tolist() == [5, 2]
    assert torch.jit.script(torch_geometric.utils.segment)(src, torch.tensor([0, 2, 3])).tolist() == [6, 2]
