import copy
import json
import pickle

import pytest
import torch
from models import Regression, batch

import popart
import poptorch


def test_setters_chain_and_values_read_back():
    opts = poptorch.Options().deviceIterations(3).replicationFactor(2)
    opts.Training.gradientAccumulation(5).setAutomaticLossScaling(True)
    for same in (opts, opts.clone(), copy.deepcopy(opts), pickle.loads(pickle.dumps(opts))):
        assert (same.device_iterations, same.replication_factor, same.Training.gradient_accumulation) == (
            3,
            2,
            5,
        )


@pytest.mark.parametrize(
    "misuse",
    [
        lambda opts: opts.deviceIterations("2"),
        lambda opts: opts.deviceIterations(2.0),
        lambda opts: opts.replicationFactor(0),
        lambda opts: opts.outputMode("all"),
        lambda opts: opts.outputMode(poptorch.OutputMode.EveryN),
        lambda opts: opts.Precision.enableStochasticRounding(1),
        lambda opts: opts.TensorLocations.numIOTiles(33),
        lambda opts: opts.setAvailableMemoryProportion({"0": 0.5}),
        lambda opts: opts.setExecutionStrategy(poptorch.AutoStage.SameAsIpu),
    ],
)
def test_a_wrong_value_is_an_assertion_error(misuse):
    with pytest.raises(AssertionError):
        misuse(poptorch.Options())


@pytest.mark.parametrize(
    "use",
    [lambda opts: poptorch.DataLoader(opts, [1]), lambda opts: poptorch.inferenceModel(Regression(), opts)],
)
def test_options_freeze_when_handed_over(use):
    opts = poptorch.Options()
    use(opts)
    for change in (
        lambda one: one.deviceIterations(2),
        lambda one: one.Training.gradientAccumulation(2),
        lambda one: one._Popart.set("outlineThreshold", 1.0),
        lambda one: one.anchorTensor("a", "b"),
    ):
        with pytest.raises(AttributeError, match="Can't modify frozen Options"):
            change(opts)
        change(opts.clone())


def test_an_assignment_is_not_swallowed():
    with pytest.raises(AttributeError, match="Call a setter"):
        poptorch.Options().device_iterations = 4


def test_random_seed_seeds_torch_at_once():
    poptorch.Options().randomSeed(7)
    assert torch.initial_seed() == 7


def test_popart_options_are_known_or_refused():
    opts = poptorch.Options()
    opts._Popart.set("subgraphCopyingStrategy", int(popart.SubgraphCopyingStrategy.JustInTime))
    assert opts._popart.options == {"subgraphCopyingStrategy": 1}
    with pytest.raises(poptorch.Error, match="'syntheticDataMode' is not simulated"):
        opts._Popart.set("syntheticDataMode", 1)


def test_what_older_sdks_had_says_so(capsys):
    with pytest.raises(ValueError, match="traceModel"):
        poptorch.Options().Jit.traceModel(True)
    with pytest.raises(AttributeError, match="use OutputMode"):
        _ = poptorch.AnchorMode
    poptorch.Options().Precision.halfFloatCasting(poptorch.HalfFloatCastingBehavior.FloatDowncastToHalf)
    assert "no effect" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_from_file(tmp_path, encoding):
    lines = [
        "# a comment",
        "deviceIterations(5)",
        "",
        "Training.gradientAccumulation(3)",
        "outputMode(poptorch.OutputMode.Sum)",
    ]
    (tmp_path / "conf").write_bytes("\r\n".join(lines).encode(encoding))
    opts = poptorch.Options().loadFromFile(tmp_path / "conf")
    assert (opts.device_iterations, opts.Training.gradient_accumulation) == (5, 3)
    assert opts.output_mode is poptorch.OutputMode.Sum


@pytest.mark.parametrize(
    "line", ["deviceIteration(5)", "print('code')", "clone().__class__()", "x = 1", "logDir("]
)
def test_a_bad_line_in_a_file_is_named(tmp_path, line):
    (tmp_path / "conf").write_text(f"deviceIterations(5)\n{line}\n")
    with pytest.raises(poptorch.ConfigFileError, match="line 2"):
        poptorch.Options().loadFromFile(tmp_path / "conf")


def test_defaults_from_the_environment(monkeypatch):
    monkeypatch.setenv(
        "POPTORCH_DEFAULT_OPTIONS", '{"device_iterations": 4, "Training": {"gradient_accumulation": 2}}'
    )
    assert (poptorch.Options().device_iterations, poptorch.Options().Training.gradient_accumulation) == (4, 2)
    for bad in ('{"iterations": 4}', '{"device_iterations": 0}', "[]", "{"):
        monkeypatch.setenv("POPTORCH_DEFAULT_OPTIONS", bad)
        with pytest.raises(ValueError, match="POPTORCH_DEFAULT_OPTIONS must be JSON"):
            poptorch.Options()


def test_the_output_mode_is_the_default_until_set():
    opts = poptorch.Options()
    assert opts.defaultOutputMode()
    assert not opts.outputMode(poptorch.OutputMode.Sum).defaultOutputMode()
    assert opts.toDict()["output_mode"] == 3


def test_several_processes_can_be_named_by_variables_but_cannot_train(monkeypatch):
    monkeypatch.setenv("SIZE", "4")
    monkeypatch.setenv("RANK", "3")
    opts = poptorch.Options()
    assert opts.Distributed.setEnvVarNames("SIZE", "RANK").processId == 3
    with pytest.raises(poptorch.Error, match="Training in several processes without poprun is not simulated"):
        poptorch.trainingModel(Regression(), opts)(*batch(1))
    assert opts.clone().Distributed.disable().numProcesses == 1


def test_errors_keep_their_parts_through_a_pickle():
    error = pickle.loads(pickle.dumps(poptorch.UnrecoverableError("what", "kind", "where")))
    assert isinstance(error, poptorch.Error)
    assert (error.message, error.type, error.location) == ("what", "kind", "where")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["café", "€5", "ÀÉÎÕÜ"])
def test_a_name_in_a_file_keeps_its_accents(tmp_path, encoding, name):
    (tmp_path / "conf").write_bytes(f'modelName("{name}")'.encode(encoding))
    assert poptorch.Options().loadFromFile(tmp_path / "conf").model_name == name


def test_a_file_that_is_not_text_is_refused(tmp_path):
    path = tmp_path / "options.conf"
    path.write_bytes(b"\x81\xff")
    with pytest.raises(poptorch.ConfigFileError, match="Save it as UTF-8"):
        poptorch.Options().loadFromFile(path)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_of_frozen_options_is_free_and_apart(duplicate):
    opts = poptorch.Options()
    poptorch.inferenceModel(Regression(), opts)
    other = duplicate(opts).deviceIterations(2)
    other.Training.gradientAccumulation(3)
    assert (opts.device_iterations, opts.Training.gradient_accumulation) == (1, 1)
    assert isinstance(other.Training, poptorch.options._TrainingOptions)


def test_json_names_setters(monkeypatch):
    setters = {
        "Precision.setPartialsType": "torch.half",
        "outputMode": ["poptorch.OutputMode.EveryN", 2],
        "updatableNamedBuffers": ["a", "b"],
        "disableModuleNamescope": None,
        "_Popart.set": ["batchSerializationSettings.factor", 2],
    }
    monkeypatch.setenv("POPTORCH_DEFAULT_OPTIONS", json.dumps(setters))
    opts = poptorch.Options().from_json('{"deviceIterations": 4}')
    assert (opts.Precision.partials_type, opts.output_return_period) == (torch.half, 2)
    assert (opts.updatable_named_buffers, opts.module_namescope, opts.device_iterations) == (
        ["a", "b"],
        False,
        4,
    )
    for bad in ('{"Training.steps": 1}', '{"Training.__class__": 1}', '{"deviceIterations": "4"}'):
        monkeypatch.setenv("POPTORCH_DEFAULT_OPTIONS", bad)
        with pytest.raises(ValueError, match="POPTORCH_DEFAULT_OPTIONS must be JSON"):
            poptorch.Options()


def test_the_processes_of_mpirun_are_found_by_default(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "3")
    distributed = poptorch.Options().Distributed
    assert (distributed.processId, distributed.numProcesses) == (3, 4)


@pytest.mark.parametrize("mode, is_on", [("RandomNormal", True), ("Off", False)])
def test_synthetic_data_takes_the_number_of_a_popart_mode(mode, is_on):
    opts = poptorch.Options().enableSyntheticData(int(getattr(popart.SyntheticDataMode, mode)))
    assert opts.synthetic_data is is_on
