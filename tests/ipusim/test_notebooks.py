"""Each template runs on its machine type, with its requirements, and prints what its text says."""

import json
import re

import nbformat
import pytest
import transformers
from image_fixtures import TEMPLATES
from model_servers import Server
from throwaway_image import ROOT


def percent(label, text):
    return float(re.search(rf"{re.escape(label)} ([\d.]+)%", text)[1])


@pytest.mark.parametrize("slug", TEMPLATES)
def test_a_template_is_complete_and_stores_no_outputs(slug):
    template = TEMPLATES[slug]
    assert {"title", "summary", "image", "machine_type", "order"} <= template.keys()
    if "repository" not in template:
        notebook = nbformat.read(ROOT / "notebooks" / slug / template["notebook"], as_version=4)
        nbformat.validate(notebook)
        assert not any(cell.get("outputs") for cell in notebook.cells)


def test_using_ipus(execute):
    text = execute("using-ipus")
    assert "Failed to acquire 4 IPU(s)" in text
    assert text.count("No attached processes") == 2
    assert "Still attached: False" in text


def test_port_a_model(execute):
    text = execute("port-a-model")
    assert percent("Test accuracy:", text) > 95
    shown = (
        "image/png",
        "jupyter.widget-view",
        "Invalid batch dimension",
        "Shape mismatch",
        "needs a tensor's data",
    )
    assert [part for part in shown if part not in text] == []


def test_graph_networks(execute):
    text = execute("graph-networks")
    assert percent("Packed, real nodes:", text) > 90 > 65 > percent("Padded, real nodes:", text)
    assert percent("Test accuracy:", text) > 90


@pytest.mark.full
def test_lightning(execute):
    text = execute("lightning")
    assert percent("After 8 epochs:", text) > max(percent("After 2 epochs:", text), 93)
    assert "No attached processes" in text


@pytest.mark.full
def test_popart_training(execute):
    text = execute("popart-training")
    assert percent("Test accuracy:", text) > 93
    assert "Estimated memory in MiB" in text


@pytest.mark.full
def test_half_precision(execute):
    text = execute("half-precision")
    assert (
        min(percent(f"{name}: accuracy", text) for name in ("float32", "float16", "mixed", "scaling 8192"))
        > 90
    )
    assert percent("loss scaling 1: accuracy", text) < 30
    assert percent("stochastic: accuracy", text) > percent("to nearest: accuracy", text)
    assert "mul overflowed" in text


@pytest.mark.full
def test_pipelining(execute):
    text = execute("pipelining")
    assert percent("accuracy", text) > 85
    assert [float(size) <= 1e-5 for size in re.findall(r"differ by at most (\S+)", text)] == [True] * 3
    assert "number of pipeline stages (7)" in text
    assert text.count("Out of memory") == 1


@pytest.mark.full
def test_sweep_to_endpoint(execute, image_with, tmp_path):
    text, folder = execute("sweep-to-endpoint"), tmp_path / "sweep-to-endpoint"
    assert re.search(r"reads digit-(\d) as \1", text)

    image = image_with(*(folder / "requirements.txt").read_text().split())
    rates = re.search(r"`lr = (.*?)`", (folder / "sweep_to_endpoint.ipynb").read_text())[1].split(", ")
    accuracies = []
    for rate in rates:
        variables = {"PODBAY_OUTPUTS": rate, "HF_HOME": str(tmp_path / "hf"), "IPUSIM_IPUS": "1"}
        image.run("python", "finetune.py", f"--lr={rate}", cwd=folder, **variables)
        metrics = (folder / rate / "metrics.jsonl").read_text().splitlines()
        accuracies.append(json.loads(metrics[-1])["accuracy"])
    low, best, high = accuracies
    assert best > max(0.9, low + 0.1, high + 0.1)

    with Server("triton", folder / rates[1] / "models", image=image) as server:
        _, answer = server.json("/v2/models/classifier/infer", (folder / "trial/request.json").read_bytes())
    probabilities = answer["outputs"][0]["data"]
    assert answer["id"] == f"digit-{probabilities.index(max(probabilities))}"


def write_safetensors(path, weights):
    """Many models on the hub come only in this format, which needs a package of its own to load."""
    header, content = {"__metadata__": {"format": "pt"}}, b""
    for name, weight in weights.items():
        start, content = len(content), content + weight.detach().numpy().tobytes()
        header[name] = {"dtype": "F32", "shape": list(weight.shape), "data_offsets": [start, len(content)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + content)


@pytest.fixture
def small_inputs(tmp_path):
    """A narrow BERT and a made-up data set, in folders as a user would give them."""

    def make(row):
        words = [
            "[PAD]",
            "[UNK]",
            "[CLS]",
            "[SEP]",
            "[MASK]",
            "where",
            "is",
            "it",
            "in",
            "oslo",
            "good",
            "bad",
        ]
        model, data = tmp_path / "model", tmp_path / "data"
        size = {
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_attention_heads": 2,
            "vocab_size": len(words),
        }
        bert = transformers.BertModel(transformers.BertConfig(**size))
        bert.config.save_pretrained(model)
        write_safetensors(model / "model.safetensors", dict(bert.named_parameters()))
        (model / "vocab.txt").write_text("\n".join(words))
        data.mkdir()
        for split in ("train", "validation"):
            (data / f"{split}.jsonl").write_text("\n".join(json.dumps(row(index)) for index in range(400)))
        return {"MODEL": str(model), "DATASET": str(data)}

    return make


@pytest.mark.full
def test_bert_question_answering(execute, small_inputs):
    answers = {"text": ["Oslo"], "answer_start": [9]}
    inputs = small_inputs(
        lambda index: {"question": "Where is it", "context": "It is in Oslo", "answers": answers}
    )
    text = execute("bert-question-answering", **inputs)
    losses = [float(loss) for loss in re.findall(r"Loss: (\S+)", text)]
    assert len(losses) == 4
    assert losses[-1] < losses[0]
    assert text.count("1330MHz") == 16
    assert "on 32 questions" in text
    assert "Answer: " in text


@pytest.mark.full
def test_optimum_text_classification(execute, small_inputs):
    inputs = small_inputs(
        lambda index: {"sentence": f"It is {['bad', 'good'][index % 2]}", "label": index % 2}
    )
    text = execute("optimum-text-classification", **inputs)
    assert "input_ids has 6 samples" in text
    assert "loaded from the cache" in text
    assert "Executables compiled for this evaluation: 0" in text
    assert "LABEL_" in text
