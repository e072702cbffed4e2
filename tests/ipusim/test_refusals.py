"""What the SDK cannot compile is refused, with the user's line and a way round. What it may not, warns."""

import copy
import inspect

import pytest
import torch
from models import Function, Regression, on_ipu, options
from torch import nn
from torch.nn import functional as F

import poptorch
from poptorch._refusals import findings, operations
from poptorch._refusals.modes import MODES

X = torch.linspace(-1, 1, 48).view(2, 4, 6)
ON_THE_HOST = torch.ones(6)
OVERLAP = poptorch.OverlapMode.OverlapDeviceIterationLoop


def of(function):
    return Function(lambda self, x: function(x))


def through(layer, prepare=lambda x: [x]):
    return Function(lambda self, x: self.layer(*prepare(x)), layer=layer)


def ids(x):
    return x[0].argmax(1)


def ctc(x, targets, reduction="mean"):
    lengths = ids(x) * 0 + 1
    return F.ctc_loss(x.log_softmax(2), targets, lengths, lengths, reduction=reduction)


def upsample(dims, **how):
    return of(lambda x: F.interpolate(x.view(1, 1, *{1: [48], 2: [8, 6], 3: [2, 4, 6]}[dims]), **how))


REFUSED = [
    ("num_layers above 1", through(nn.RNN(6, 2, 2))),
    ("recurrent layer with dropout", through(nn.GRU(6, 2, dropout=0.1))),
    ("bidirectional", through(nn.GRU(6, 2, bidirectional=True))),
    ("bias=False", through(nn.LSTM(6, 2, bias=False))),
    ("bias=False", through(nn.RNN(6, 2, bias=False))),
    ("class weights", through(nn.NLLLoss(torch.ones(6)), lambda x: [x[0], ids(x)])),
    ("class weights", through(nn.CrossEntropyLoss(torch.ones(4)), lambda x: [x, x.argmax(1)])),
    ("CTC loss with reduction", of(lambda x: ctc(x, ids(x)[:, None], "none"))),
    ("concatenated targets", of(lambda x: ctc(x, ids(x)))),
    ("sparse embedding", through(nn.Embedding(6, 2, sparse=True), lambda x: [ids(x)])),
    ("scale_grad_by_freq", through(nn.Embedding(6, 2, scale_grad_by_freq=True), lambda x: [ids(x)])),
    ("embedding_renorm", through(nn.Embedding(6, 2, max_norm=1), lambda x: [ids(x)])),
    ("bag with padding_idx", through(nn.EmbeddingBag(6, 2, padding_idx=0), lambda x: [x.argmax(2)])),
    ("offsets are not constant", through(nn.EmbeddingBag(6, 2), lambda x: [ids(x), ids(x) * 0])),
    ("Pass num_classes", of(lambda x: F.one_hot(ids(x)))),
    ("resizing a tensor", of(lambda x: x.clone().resize_(2))),
    ("triu of anything but", of(torch.triu)),
    ("linear or trilinear", upsample(1, scale_factor=2, mode="linear")),
    ("linear or trilinear", upsample(3, scale_factor=2, mode="trilinear")),
    ("bicubic", upsample(2, size=(9, 9), mode="bicubic", align_corners=True)),
    ("uneven or fractional", upsample(2, scale_factor=1.5, mode="bilinear")),
    ("uneven or fractional", upsample(2, size=(16, 18), mode="bilinear")),
    ("empty slice", of(lambda x: x[:, 2:2])),
    ("no elements", of(lambda x: torch.cat([x, torch.zeros(0, 4, 6)]))),
    ("needs a tensor's data", of(lambda x: x[:: ids(x)[0]])),
    ("does not divide", of(lambda x: poptorch.dynamic_slice(x, 2, ids(x)[0], 4, 1))),
    ("slice that has a step", of(lambda x: x[:, ::2].add_(1))),
    ("slice that has a step", of(lambda x: x.clone().__setitem__((0, slice(0, 4, 2), 1), 7))),
    ("between 8-bit", of(lambda x: x.char() + x.char())),
    ("aten::tril.*constant mask", of(torch.tril)),
    ("aten::huber_loss.*smooth_l1_loss", of(lambda x: F.huber_loss(x, -x))),
    ("aten::multi_margin_loss", of(lambda x: F.multi_margin_loss(x[0], ids(x)))),
    (
        "aten::grid_sampler_2d, a step of",
        of(lambda x: F.grid_sample(x[None], x.view(1, 4, 6, 2), align_corners=True)),
    ),
    ("aten::_linalg_svd", of(lambda x: torch.linalg.matrix_norm(x, "nuc"))),
    ("aten::_linalg_svd", of(lambda x: torch.linalg.norm(x[0], 2))),
    ("aten::multinomial", of(lambda x: torch.ones(3).multinomial(1))),
    ("to the CPU", of(lambda x: x.to("cpu"))),
    ("to the CPU", of(lambda x: x.type_as(ON_THE_HOST))),
    ("Expected an IPU tensor.*register_buffer", of(lambda x: x * ON_THE_HOST)),
    ("Expected an IPU tensor", of(lambda x: x * ON_THE_HOST[0])),
    ("Expected an IPU tensor", of(lambda x: torch.cat([x[0, 0], ON_THE_HOST]))),
    ("Expected an IPU tensor", of(lambda x: x + torch.ones(6, device="cpu"))),
    ("Expected an IPU tensor", of(lambda x: x + torch.from_numpy(ON_THE_HOST.numpy()))),
    ("Expected an IPU tensor.*ModuleList", of(nn.Linear(6, 2))),
]
DOUBTED = [
    (
        "a value for each true",
        of(lambda x: x.index_put([x[:, 0, 0] > 0], -x[:1]).index_put([x > 0], x[1].ravel())),
    ),
    ("result is unused", of(lambda x: (poptorch.ipu_print_tensor(x[0, 0, 0]), x)[1])),
    ("no I/O tiles", of(lambda x: poptorch.set_overlap_for_output(x, OVERLAP))),
    ("arithmetic on 8-bit", of(lambda x: x.char() + 1)),
    ("proj_size", through(nn.LSTM(6, 3, proj_size=2))),
    ("sorted=False", of(lambda x: x.topk(1, sorted=False).values)),
    ("with dilation", through(nn.ConvTranspose1d(4, 2, 2, dilation=2))),
    ("return_indices", through(nn.MaxPool1d(2, return_indices=True))),
    ("no weights", through(nn.LayerNorm(6, elementwise_affine=False))),
    ("among tensors that forward makes", of(lambda x: x + torch.ones(6) * ON_THE_HOST)),
    ("starts at a tensor", of(lambda x: (lambda start: x[:, start : start + 2])(ids(x)[0] % 2))),
]


def found_in(model, opts=None, *inputs):
    with findings.collected() as found:
        poptorch.inferenceModel(model, opts or options())._compile(inputs or (X.clone(),), {})
    return found


@pytest.mark.filterwarnings("ignore:dropout option")
@pytest.mark.parametrize(("message", "model"), REFUSED, ids=[message for message, _ in REFUSED])
def test_a_refusal_comes_at_compilation_with_the_users_line(message, model):
    with pytest.raises(poptorch.Error, match=message) as raised:
        poptorch.inferenceModel(model, options()).compile(X)
    assert "tests/ipusim/" in raised.value.location
    assert raised.value.type == "poptorch_cpp_error"


@pytest.mark.parametrize(("message", "model"), DOUBTED, ids=[message for message, _ in DOUBTED])
def test_what_is_unsure_warns_and_gives_pytorchs_result(message, model, capsys):
    result = poptorch.inferenceModel(model, options())(X)
    assert message in capsys.readouterr().err
    torch.testing.assert_close(result, model(X), check_dtype=False)


def test_every_mode_in_the_table_has_a_case():
    said = "".join(one.message for _, model in REFUSED + DOUBTED for one in found_in(model))
    assert [mode.what for mode in MODES if mode.what not in said] == []


def test_no_remedy_is_for_an_operation_that_is_lowered():
    assert not any(map(operations.is_lowered, operations.REMEDIES))


def test_any_operation_may_be_applied_to_constants():
    def forward(x):
        return x @ torch.eye(6).triu().nan_to_num().inverse() + torch.linspace(0, 1, 6).exp2()

    torch.testing.assert_close(poptorch.inferenceModel(of(forward), options())(X), forward(X))


@pytest.mark.parametrize(
    "make",
    [
        torch.ones_like,
        lambda x: torch.full_like(x, -torch.inf),
        lambda x: x.new_full([6, 6], 2, dtype=torch.int32),
    ],
)
def test_a_tensor_that_takes_only_its_shape_from_an_activation_is_a_constant(make, capsys):
    model = of(lambda x: [make(x).triu(1), make(x).tril(), torch.zeros_like(x).add_(x)])
    wrapped = poptorch.inferenceModel(model, options())
    torch.testing.assert_close([wrapped(X), wrapped(-X)], [model(X), model(-X)])
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "run",
    [
        lambda sparse: on_ipu(lambda self, x: x)(sparse),
        lambda sparse: on_ipu(lambda self, x: self.links @ x, links=sparse)(X[0]),
        lambda sparse: on_ipu(lambda self, x: sparse.to(x.device) @ x)(X[0]),
        lambda sparse: on_ipu(lambda self, x: x.to_sparse())(X[0]),
    ],
)
def test_a_sparse_tensor_is_refused(run):
    with pytest.raises(poptorch.Error, match="no sparse tensors"):
        run(torch.eye(4).to_sparse())


def test_what_the_guide_asks_for_gets_no_warning(capsys):
    def forward(self, x):
        x = poptorch.ipu_print_tensor(poptorch.set_overlap_for_input(x, OVERLAP))
        return x.index_put([x[:, 0, 0] > 0], x[0])

    opts = options().setExecutionStrategy(poptorch.ShardedExecution())
    opts.TensorLocations.numIOTiles(32)
    assert torch.equal(on_ipu(forward, opts)(X), X[[0, 0]])
    assert not capsys.readouterr().err


def test_forward_may_copy_a_tensor_and_move_a_layer_that_it_makes():
    def forward(x):
        return nn.LayerNorm(6).to(x.device)(copy.deepcopy(x).mul_(2)) + x

    torch.testing.assert_close(poptorch.inferenceModel(of(forward), options())(X), forward(X))


@pytest.mark.filterwarnings("ignore:torch.cholesky is deprecated")
def test_an_operation_is_refused_by_name_even_if_its_shape_cannot_be_found():
    with pytest.raises(poptorch.Error, match="aten::cholesky"):
        on_ipu(lambda self, x: x.cholesky())(torch.eye(2))


def test_an_input_of_no_elements_is_refused():
    with pytest.raises(poptorch.Error, match="input of no elements"):
        on_ipu(lambda self, x, y: x)(X, torch.ones(0))


def test_all_the_refusals_of_a_compilation_can_be_collected():
    first = inspect.currentframe().f_lineno

    def forward(self, x):
        x = x.nan_to_num()
        if x.sum() > 0:
            x = x * ON_THE_HOST[:4]
        return self.net(x.topk(4, sorted=False).values)

    found = found_in(Function(forward, net=Regression((0, 2))), options(), torch.ones(1, 4))
    assert [(one.line - first, one.certain) for one in found[:4]] == [
        (3, True),
        (4, True),
        (5, True),
        (6, False),
    ]
    assert found[0].code == "x = x.nan_to_num()"
    assert ["pipeline stages" in found[4].message, "minimum of 4" in found[5].message] == [True, True]


def test_tensors_are_on_the_ipu_only_inside_forward():
    seen = []

    def forward(self, x):
        tensors = [x, x * 2, self.layer.weight, self.total, torch.zeros(1), ON_THE_HOST.to(x), ON_THE_HOST]
        seen.append([tensor.device.type for tensor in tensors])
        return x + ON_THE_HOST.to(x.device) + ON_THE_HOST.to("ipu:0") + torch.full((6,), 2.0, device=x.device)

    wrapped = on_ipu(forward, layer=nn.Linear(1, 1), total=torch.zeros(1))
    torch.testing.assert_close(wrapped(X), X + 4)
    assert seen == [["ipu"] * 6 + ["cpu"]]
    assert wrapped.total.device.type == "cpu"


def test_a_plain_attribute_is_frozen_as_a_constant():
    def forward(self):
        self.count += 1
        return self.count

    model = Function(forward)
    model.count = torch.zeros(1)
    wrapped = poptorch.inferenceModel(model, options())
    assert [wrapped().item(), wrapped().item(), model.count.item()] == [1, 1, 1]


def test_a_pipeline_that_goes_back_to_an_ipu_warns_unless_stages_increment(capsys):
    strategy = poptorch.PipelinedExecution(poptorch.AutoStage.AutoIncrement)
    poptorch.inferenceModel(Regression((0, 1, 0)), options(3).setExecutionStrategy(strategy))(
        torch.ones(3, 4)
    )
    assert not capsys.readouterr().err
    poptorch.inferenceModel(Regression((0, 1, 0)), options(3))(torch.ones(3, 4))
    assert "AutoStage.AutoIncrement" in capsys.readouterr().err


def test_training_a_weight_on_two_ipus_warns(capsys):
    model = Regression((0, 1))
    model.layers[1][0].weight = model.layers[0][0].weight
    poptorch.trainingModel(model, options(accumulation=3))(torch.ones(3, 4), torch.ones(3, 4))
    assert "several IPUs, though it runs here: layers.0.0.weight" in capsys.readouterr().err


@pytest.mark.full
def test_torch_compile_is_refused():
    with pytest.raises(poptorch.Error, match=r"does not support torch\.compile"):
        poptorch.inferenceModel(torch.compile(nn.ReLU(), backend="eager"), options())(X)
