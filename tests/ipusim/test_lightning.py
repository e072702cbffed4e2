"""Lightning's own IPU strategy, against the same Trainer on the CPU."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import pytorch_lightning as pl
import torch
from models import Regression, assert_same_weights, batch
from torch.utils.data import DataLoader, TensorDataset

import poptorch
from ipusim import devices

if find_spec("lightning_graphcore"):
    from lightning_graphcore import IPUStrategy
else:
    from pytorch_lightning.strategies import IPUStrategy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
QUIET = {
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "enable_checkpointing": False,
}


class Fitter(pl.LightningModule):
    def __init__(self, ipus=(0,), optimizer=torch.optim.Adam):
        super().__init__()
        torch.manual_seed(0)
        self.network, self.make_optimizer, self.seen, self.held = Regression(ipus), optimizer, [], set()

    def training_step(self, batch, index):
        return self.network(*batch)[1]

    def validation_step(self, batch, index):
        return self.network(*batch)[1]

    test_step = validation_step

    def predict_step(self, batch, index):
        return self.network(batch[0])

    def on_train_batch_end(self, outputs, *others):
        self.seen.append(outputs["loss"])
        self.held.add(len(devices.holders()))

    def on_validation_batch_end(self, outputs, *others):
        self.log("loss", outputs.float().mean(), batch_size=1)
        self.held.add(len(devices.holders()))

    on_test_batch_end = on_validation_batch_end

    if pl.__version__ < "1.8":  # it does not know PyTorch 2's schedulers

        def lr_scheduler_step(self, scheduler, *others):
            scheduler.step()

    def configure_optimizers(self):
        optimizer = self.make_optimizer(self.parameters(), lr=0.05)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)]


@pytest.fixture
def data():
    return TensorDataset(*batch(96))


# Tests keep these in variables: Lightning 1.8 cannot give a module's weights once its Trainer is collected.
def on_ipus(count=1, **others):
    return pl.Trainer(accelerator="ipu", devices=count, **{**QUIET, **others})


def on_cpu(**others):
    return pl.Trainer(accelerator="cpu", **QUIET, **others)


@pytest.mark.parametrize(
    ("replicas", "accumulation", "iterations", "ipus"), [(1, 1, 1, [0]), (4, 2, 3, [0]), (2, 3, 2, [0, 1])]
)
def test_fit_gives_the_cpus_weights(data, replicas, accumulation, iterations, ipus):
    model, plain = Fitter(ipus), Fitter(ipus)
    strategy = IPUStrategy(device_iterations=iterations)
    trainer = on_ipus(replicas, max_epochs=3, accumulate_grad_batches=accumulation, strategy=strategy)
    trainer.fit(model, DataLoader(data, 2), DataLoader(data, 2))
    reference = on_cpu(max_epochs=3, accumulate_grad_batches=accumulation)
    reference.fit(plain, DataLoader(data, 2 * replicas), DataLoader(data, 2))
    assert_same_weights(model, plain)
    assert trainer.callback_metrics["loss"] == pytest.approx(reference.callback_metrics["loss"], abs=1e-5)
    assert (model.held, devices.holders()) == ({replicas * len(ipus)}, {})


def test_validate_test_and_predict_follow_fit(data):
    model, trainer, loader = Fitter(), on_ipus(2, max_epochs=1), DataLoader(data, 4)
    trainer.fit(model, loader)
    predicted, loss = model.network(*data.tensors)
    for run in (trainer.validate, trainer.test):
        assert run(model, loader, verbose=False) == [{"loss": pytest.approx(loss.item(), abs=1e-5)}]
    torch.testing.assert_close(torch.cat(trainer.predict(model, loader)), predicted)


def test_half_precision_takes_half_inputs(data):
    model, plain = Fitter(optimizer=torch.optim.SGD).half(), Fitter(optimizer=torch.optim.SGD)
    half, reference = on_ipus(max_epochs=2, precision=16), on_cpu(max_epochs=2)
    half.fit(model, DataLoader(data, 8))
    reference.fit(plain, DataLoader(data, 8))
    assert model.seen[-1].dtype == torch.half
    assert_same_weights(model.float(), plain, 5e-3)


def test_a_resumed_run_equals_an_unbroken_one(data, tmp_path):
    optimizer = poptorch.optim.AdamW
    first, resumed, plain = (
        on_ipus(max_epochs=2),
        Fitter(optimizer=optimizer),
        Fitter(optimizer=torch.optim.AdamW),
    )
    first.fit(Fitter(optimizer=optimizer), DataLoader(data, 8))
    first.save_checkpoint(tmp_path / "two.ckpt")
    second, unbroken = on_ipus(max_epochs=4), on_cpu(max_epochs=4)
    second.fit(resumed, DataLoader(data, 8), ckpt_path=tmp_path / "two.ckpt")
    unbroken.fit(plain, DataLoader(data, 8))
    assert len(resumed.seen) == 24
    assert_same_weights(resumed, plain)


def test_a_checkpoint_during_fit_has_that_epochs_weights(data, tmp_path, capsys):
    callback, plain = pl.callbacks.ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1), Fitter()
    on_ipus(max_epochs=2, enable_checkpointing=True, callbacks=[callback]).fit(Fitter(), DataLoader(data, 8))
    reference = on_cpu(max_epochs=1)
    reference.fit(plain, DataLoader(data, 8))
    assert_same_weights(Fitter.load_from_checkpoint(tmp_path / "epoch=0.ckpt"), plain)
    assert "Use the one from poptorch.optim, which saves it" in capsys.readouterr().err


def test_logging_inside_a_step_is_explained(data):
    class Logs(Fitter):
        def training_step(self, batch, index):
            loss = super().training_step(batch, index)
            self.log("train_loss", loss)
            return loss

    with pytest.raises(poptorch.Error, match="on_train_batch_end"):
        on_ipus(max_epochs=1).fit(Logs(), DataLoader(data, 8))


def test_autoreport_writes_a_profile(data, tmp_path, monkeypatch):
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", "{}")  # so that Lightning's own setting is undone
    strategy = IPUStrategy(autoreport=True, autoreport_dir=str(tmp_path))
    on_ipus(max_epochs=1, strategy=strategy).fit(Fitter(), DataLoader(data, 48))
    assert "network" in (tmp_path / "training/profile.html").read_text()


@pytest.mark.full
@pytest.mark.parametrize(
    "requirements",
    [
        "pytorch-lightning==1.7.7 torchmetrics<0.12",
        "pytorch-lightning==1.8.6",
        "pytorch-lightning==1.9.5",
        "pytorch-lightning==2.0.9 lightning-graphcore==0.1.0",
    ],
)
def test_other_releases_pass_the_same_tests(image_with, requirements):
    packages = next(image_with(*requirements.split()).prefix.glob("lib/python*/site-packages"))
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(packages)])}
    run = "import pytest, pytorch_lightning as pl; print(pl.__version__); exit(pytest.main())"
    command = [sys.executable, "-c", run, "-q", "--tb=short", "-m", "not full", __file__]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
    assert requirements.startswith(f"pytorch-lightning=={result.stdout.split()[0]}")
