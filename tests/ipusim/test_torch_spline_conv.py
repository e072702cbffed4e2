import pytest
import torch
from models import options
from scipy.interpolate import BSpline
from torch_geometric.nn import SplineConv
from torch_spline_conv import spline_basis, spline_weighting

import poptorch


def shares_by_scipy(coordinates, size, is_open, degree):
    """The share of each control point along one dimension. A closed spline's last points are its first."""
    intervals = size - degree if is_open else size
    knots = torch.arange(-degree, intervals + degree + 1.0)
    shares = torch.tensor(BSpline.design_matrix(coordinates * intervals, knots, degree).toarray()).float()
    return torch.zeros(len(coordinates), size).index_add(1, torch.arange(intervals + degree) % size, shares)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_each_row_is_weighted_by_a_product_of_b_splines(degree):
    pseudo, x, weight = torch.rand(7, 2), torch.randn(7, 3), torch.randn(5 * 4, 3, 2)
    basis, index = spline_basis(pseudo, torch.tensor([4, 5]), torch.tensor([1, 0], dtype=torch.uint8), degree)
    first, second = (
        shares_by_scipy(pseudo[:, 0], 4, True, degree),
        shares_by_scipy(pseudo[:, 1], 5, False, degree),
    )
    expected = torch.einsum("ea,eb,ei,baio->eo", first, second, x, weight.view(5, 4, 3, 2))
    assert basis.shape == index.shape == (7, (degree + 1) ** 2)
    torch.testing.assert_close(spline_weighting(x, weight, basis, index), expected)


def test_pygs_layer_runs_on_the_ipu(capsys):
    layer, inputs = (
        SplineConv(3, 2, dim=2, kernel_size=3),
        (torch.randn(4, 3), torch.randint(4, (2, 6)), torch.rand(6, 2)),
    )
    torch.testing.assert_close(poptorch.inferenceModel(layer, options())(*inputs), layer(*inputs))
    assert not capsys.readouterr().err
