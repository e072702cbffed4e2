import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from models import Regression, batch, on_ipu, options

import ipusim
import poptorch
from ipusim import devices, executables

ONE = torch.ones(1)
RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("POPTORCH_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: list((tmp_path / "cache").glob("*"))


def test_a_cache_hit_runs_on_the_new_models_weights(cache, capsys):
    x = torch.randn(2, 4)
    for model, said in [(Regression(), "100/100"), (Regression(), "loaded from the cache")]:
        assert torch.equal(poptorch.inferenceModel(model)(x), model(x))
        assert said in capsys.readouterr().err
    assert len(cache()) == 1


def test_whatever_changes_the_program_misses_the_cache(cache):
    two, three = ONE * 2, ONE * 3
    results = [
        on_ipu(lambda self, x: x * two.to(x.device))(ONE),
        on_ipu(lambda self, x: x * three.to(x.device))(ONE),
        on_ipu(lambda self, x: x + three.to(x.device))(ONE),
        on_ipu(lambda self, x: x + three.to(x.device))(torch.ones(2)),
        on_ipu(lambda self, x: x + three.to(x.device), options(2))(torch.ones(4)),
    ]
    assert [result.sum().item() for result in results] == [2, 3, 4, 8, 16]
    assert len(cache()) == 5


def test_a_new_learning_rate_hits_the_cache_and_is_used(cache):
    data, losses = batch(2), []
    for rate in (0.0, 0.1):
        torch.manual_seed(0)
        model = Regression()
        wrapped = poptorch.trainingModel(model, options(), poptorch.optim.SGD(model.parameters(), lr=rate))
        losses.append([wrapped(*data)[1] for _ in range(2)])
    assert losses[0][1] == losses[0][0] == losses[1][0] > losses[1][1]
    assert len(cache()) == 1


def test_a_damaged_entry_is_compiled_again(cache):
    on_ipu(lambda self, x: x * 2)(ONE)
    cache()[0].write_bytes(cache()[0].read_bytes()[:100])
    assert on_ipu(lambda self, x: x * 2)(ONE) == 2
    assert zipfile.ZipFile(cache()[0]).namelist() == ["format", "document.json"]


def test_a_cache_that_cannot_be_written_only_warns(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert on_ipu(lambda self, x: x * 2, options().enableExecutableCaching(tmp_path / "file"))(ONE) == 2
    assert "could not be cached" in capsys.readouterr().err


def test_the_ipu_model_ignores_the_cache(cache, capsys):
    on_ipu(lambda self, x: x * 2, options().useIpuModel(True))(ONE)
    assert not cache()
    assert "ignored on the IPU Model" in capsys.readouterr().err


def test_an_export_trains_in_a_process_without_the_models_code(tmp_path):
    model, data = Regression((0, 1)), (torch.ones(3, 4), torch.zeros(3, 4))
    wrapped = poptorch.trainingModel(
        model, options(accumulation=3), poptorch.optim.AdamW(model.parameters(), lr=0.1)
    )
    wrapped.compileAndExport(tmp_path / "model.popef", *data)
    assert not wrapped.isAttachedToDevice()
    program = (
        "import poptorch, sys, torch; model = poptorch.load(sys.argv[1]);"
        "print([model(torch.ones(3, 4), target=torch.zeros(3, 4))[1].item() for _ in range(2)])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model.popef"], text=True)
    assert printed.strip() == str([wrapped(*data)[1].item() for _ in range(2)])


def test_load_executable_needs_the_same_options(tmp_path):
    path, model, x = tmp_path / "model.popef", Regression(), torch.ones(2, 4)
    poptorch.inferenceModel(Regression(), options(2).useOfflineIpuTarget()).compileAndExport(
        path, x, export_model=False
    )
    wrapped = poptorch.inferenceModel(model, options(2))
    wrapped.loadExecutable(path)
    torch.testing.assert_close(wrapped(x), model(x))
    with pytest.raises(poptorch.Error, match="other options: device_iterations"):
        poptorch.inferenceModel(model, options()).loadExecutable(path)
    with pytest.raises(poptorch.Error, match="export_model=False"):
        poptorch.load(path)


def test_an_export_in_a_later_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(executables, "FORMAT", "ipusim 9.0, SDK 3.3.0, format 99")
        on_ipu(lambda self, x: x * 2).compileAndExport(tmp_path / "model.popef", ONE)
    with pytest.raises(poptorch.Error, match=r"made by ipusim 9\.0.*Upgrade"):
        poptorch.load(tmp_path / "model.popef")


@pytest.mark.parametrize("name", ["training", "inference"])
def test_an_export_of_the_first_release_gives_the_results_that_it_gave(name):
    inputs, results = torch.load(RELEASED / f"{name}.pt")
    loaded = poptorch.load(RELEASED / f"{name}.popef")
    torch.testing.assert_close([loaded(*inputs) for _ in results], results)


def test_a_model_options_and_an_optimizer_pickled_by_the_first_release_still_work():
    saved = torch.load(RELEASED / "checkpoint.pt")
    opts = saved["options"].clone()
    opts.Training.gradientAccumulation(1)
    wrapped, x = poptorch.inferenceModel(saved["layer"], opts), torch.ones(1, 4)
    assert torch.equal(wrapped(x), saved["layer"](x))
    assert len(ipusim.memory_estimate(wrapped).ipus) == 2
    assert saved["optimizer"].state_dict()["ipu_state"]["out.bias"]["step"] == 3


def test_a_loader_pickled_by_the_first_release_still_works():
    assert [one.tolist() for one in torch.load(RELEASED / "loader.pt")] == [[0, 1, 2, 3, 4, 5]]


def test_a_file_that_is_no_executable(tmp_path):
    torch.save(Regression().state_dict(), tmp_path / "weights.pt")
    with pytest.raises(poptorch.Error, match="not one of the simulator's executables"):
        poptorch.load(tmp_path / "weights.pt")
    with pytest.raises(poptorch.Error, match="No such file"):
        poptorch.load(tmp_path / "absent")


def test_load_restores_the_model_where_its_classes_are_known(tmp_path):
    model, (x, target) = Regression((0, 0)), batch(2)
    model.layers[1][0].weight = model.layers[0][0].weight
    poptorch.trainingModel(model, options()).compileAndExport(tmp_path / "training", x, target)
    poptorch.inferenceModel(model, options()).compileAndExport(tmp_path / "inference", x)
    training = poptorch.load(tmp_path / "training")
    assert poptorch.module_repr(training.model) == poptorch.module_repr(model)
    inference = poptorch.inferenceModel(training)
    inference.loadExecutable(tmp_path / "inference")
    training(x, target)
    assert torch.equal(inference(x), training.model(x))
    assert not torch.equal(inference(x), model(x))


def test_load_applies_only_run_time_options(tmp_path, capsys):
    on_ipu(lambda self, x: x * 2, options(2)).compileAndExport(tmp_path / "model", torch.ones(2))
    loaded = poptorch.load(tmp_path / "model", lambda opts: opts.useIpuId(5).deviceIterations(1))
    assert loaded(torch.ones(2)).tolist() == [2, 2]
    assert list(devices.holders()) == [5]
    assert "stay as they were: device_iterations" in capsys.readouterr().err
