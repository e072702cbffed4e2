"""Each operation that PopTorch's guide lists as supported compiles in silence, and gives PyTorch's result."""

import pytest
import torch
from models import Function, on_ipu, options
from torch import distributions, nn
from torch.nn import functional as F

import poptorch

X = torch.rand(4, 6, generator=torch.Generator().manual_seed(0)) * 0.8 + 0.1
N = torch.arange(24).view(4, 6) * 7 % 4

OF_ONE = """abs acos asin asinh atan atanh ceil cos cosh exp expm1 floor frac log log10 log1p log2 neg norm
    reciprocal round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc all any argmax argmin
    count_nonzero mean median prod std std_mean sum var var_mean max min isnan argsort sort t squeeze unbind
    ones_like zeros_like amax amin isfinite isinf erf""".split()  # noqa: SIM905
OF_TWO = """add sub mul div true_divide floor_divide fmod remainder pow eq ge gt le lt ne max min cdist
    logical_and logical_or atan2""".split()  # noqa: SIM905
FUNCTIONS = {
    **{name: lambda x, n, name=name: getattr(torch, name)(x) for name in OF_ONE},
    **{f"{name} of two": lambda x, n, name=name: getattr(torch, name)(x, x.flip(0)) for name in OF_TWO},
    "creation": lambda x, n: [x.new_ones(2), x.new_zeros(2), torch.full_like(x, 3), x.clone().fill_(2)],
    "acosh": lambda x, n: torch.acosh(x + 1),
    "addcdiv": lambda x, n: torch.addcdiv(x, x, x + 1),
    "bitwise": lambda x, n: [n & 1, n | n.flip(0), n ^ 3, ~n, torch.bitwise_and(n, n)],
    "clamp": lambda x, n: [x.clamp(0.3, 0.6), x.clamp_min(0.5), x.clamp_max(0.5)],
    "bincount": lambda x, n: [n[0].bincount(minlength=4), n[0].bincount(x[0], minlength=4)],
    "bucketize": lambda x, n: torch.bucketize(x, torch.tensor([0.3, 0.6])),
    "joining": lambda x, n: [torch.cat([x, x]), torch.stack([x, x]), x.chunk(2), x.split(3, 1), x.roll(1, 0)],
    "gather": lambda x, n: [x.gather(0, n), x.index_select(0, n[0]), x.take_along_dim(n, 0), x[n], x[n, n]],
    "index_reduce": lambda x, n: x.index_reduce(1, n[0], x, "amax"),
    "scatter": lambda x, n: [
        x.scatter(0, n[:1], x),
        x.scatter_add(0, n, x),
        x.scatter_reduce(0, n, x, "prod"),
    ],
    "index_put": lambda x, n: x.index_put([n[0, :2]], x[:2]),
    "assignment by mask": lambda x, n: (lambda y: (y.__setitem__(y > 0.5, 0), y)[1])(x.clone()),
    "filling": lambda x, n: [x.masked_fill(n > 1, 5), x.clone().index_fill_(0, n[0], 5), x.where(n > 1, -x)],
    "shapes": lambda x, n: [
        x.reshape(-1),
        x.transpose(0, 1),
        x.unsqueeze(0).expand(2, 4, 6),
        x[:1].expand_as(x),
    ],
    "slices": lambda x, n: [x[1:3], x[:, ::2], x[..., -1], x[[0, 2]], x[None, x.shape[0] // 2 :]],
    "reductions": lambda x, n: [x.logsumexp(1), x.cumsum(1), x.cumprod(1), x.topk(2), x.median(1), n.sum(1)],
    "linalg": lambda x, n: [
        torch.linalg.norm(x),
        torch.linalg.matrix_norm(x, 1),
        torch.linalg.vector_norm(x),
    ],
    "cross": lambda x, n: torch.cross(x[:, :3], x[:, 3:], dim=1),
    "grids": lambda x, n: [torch.meshgrid(x[0], x[1], indexing="ij"), torch.cartesian_prod(x[0], x[1])],
    "products": lambda x, n: [x @ x.T, x[None].bmm(x.T[None]), x[:, :4].addmm(x, x.T), torch.tensordot(x, x)],
    "glu": lambda x, n: F.glu(x),
    "one_hot": lambda x, n: F.one_hot(n, 4),
    "normalize": lambda x, n: F.normalize(x),
    "ctc": lambda x, n: F.ctc_loss(x.T.reshape(6, 1, 4).log_softmax(2), n[:1, 1:3], [6], [2]),
}


def shaped(dims):
    return lambda x, n: [x.view(*{1: (1, 2, 12), 2: (1, 2, 3, 4), 3: (1, 2, 2, 2, 3)}[dims])]


def same(x, n):
    return [x]


def pair(x, n):
    return [x, x.flip(0)]


SPATIAL = {
    **dict.fromkeys(("Conv", "ConvTranspose"), (2, 3, 2)),
    **dict.fromkeys(("MaxPool", "AvgPool", "BatchNorm"), (2,)),
    **dict.fromkeys(("AdaptiveAvgPool", "ReplicationPad"), (1,)),
    "ConstantPad": (1, 0.5),
    "InstanceNorm": (2, 1e-5, 0.1, True),
}
PLAIN = "ELU CELU GELU Hardshrink LeakyReLU Mish ReLU SELU SiLU Sigmoid Softplus Softsign Softshrink Tanh"
PAIRED = "L1 MSE BCE KLDiv PoissonNLL HingeEmbedding BCEWithLogits SmoothL1 SoftMargin CrossEntropy"
LAYERS = [
    *((getattr(nn, f"{name}{d}d")(*args), shaped(d)) for name, args in SPATIAL.items() for d in (1, 2, 3)),
    *((getattr(nn, name)(), same) for name in [*PLAIN.split(), "PReLU", "RReLU", "Hardtanh", "Identity"]),
    *((getattr(nn, f"{name}Loss")(), pair) for name in PAIRED.split()),
    *((layer, same) for layer in (nn.LogSoftmax(1), nn.Softmax(1), nn.Threshold(0.5, 0), nn.LayerNorm(6))),
    *((layer, same) for layer in (nn.RNN(6, 2), nn.GRU(6, 2, bias=False), nn.LSTM(6, 2), nn.GroupNorm(2, 6))),
    *((layer, shaped(2)) for layer in (nn.ReflectionPad2d(1), nn.ZeroPad2d(1), nn.Dropout())),
    *((nn.Upsample(scale_factor=2, mode=mode), shaped(2)) for mode in ("nearest", "bicubic", "bilinear")),
    (nn.ReflectionPad1d(1), shaped(1)),
    (nn.utils.weight_norm(nn.Linear(6, 2)), same),
    (nn.Bilinear(6, 6, 2), pair),
    (nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), lambda x, n: [x[None]]),
    (nn.Embedding(4, 2, padding_idx=0), lambda x, n: [n]),
    (nn.EmbeddingBag(4, 2), lambda x, n: [n]),
    (nn.NLLLoss(ignore_index=1), lambda x, n: [x, n[:, 1]]),
    (nn.CrossEntropyLoss(label_smoothing=0.1), lambda x, n: [x, n[:, 1]]),
    (nn.CosineEmbeddingLoss(), lambda x, n: [x, x.flip(0), n[:, 1] % 2 * 2 - 1]),
    (nn.MarginRankingLoss(), lambda x, n: [x, x.flip(0), n % 2 * 2 - 1]),
    (nn.TripletMarginLoss(), lambda x, n: [x, x.flip(0), x.flip(1)]),
]


def assert_as_in_pytorch(model, capsys):
    expected = model.eval()(X, N)
    for integers in (N, N.int()):
        result = poptorch.inferenceModel(model, options())(X, integers)
        torch.testing.assert_close(result, expected, check_dtype=False)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function(name, capsys):
    assert_as_in_pytorch(Function(lambda self, x, n: FUNCTIONS[name](x, n)), capsys)


@pytest.mark.parametrize(("layer", "inputs"), LAYERS, ids=[type(layer).__name__ for layer, _ in LAYERS])
def test_a_layer(layer, inputs, capsys):
    assert_as_in_pytorch(Function(lambda self, x, n: self.layer(*inputs(x, n)), layer=layer), capsys)


@pytest.mark.parametrize(
    ("sample", "mean"),
    [
        (lambda x: torch.bernoulli(x), 0.25),
        (lambda x: distributions.Bernoulli(x).sample(), 0.25),
        (lambda x: torch.randn(x.shape), 0),
        (lambda x: torch.randn_like(x), 0),
        (lambda x: torch.normal(x, 1.0), 0.25),
        (lambda x: distributions.Normal(x, 1).sample(), 0.25),
        (lambda x: torch.rand(x.shape), 0.5),
        (lambda x: torch.empty_like(x).uniform_(2, 4), 3),
        (lambda x: distributions.Uniform(x, x + 1).sample(), 0.75),
        (lambda x: torch.empty_like(x).exponential_(2), 0.5),
        (lambda x: distributions.Exponential(x * 4).sample(), 1),
        (lambda x: torch.randperm(len(x)) / len(x), 0.5),
    ],
)
def test_a_random_sampler_draws_afresh_on_each_call(sample, mean, capsys):
    wrapped, x = on_ipu(lambda self, x: sample(x)), torch.full((4000,), 0.25)
    first, second = wrapped(x), wrapped(x)
    assert not torch.equal(first, second)
    assert first.mean().item() == pytest.approx(mean, abs=0.07)
    assert not capsys.readouterr().err
