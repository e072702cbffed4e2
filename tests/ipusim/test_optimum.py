import json
from pathlib import Path

import pytest
import torch
import transformers

PROGRAM = Path(__file__).with_name("optimum_program.py")


@pytest.mark.full
@pytest.mark.parametrize("version", ["0.7.1", "0.6.1"])
def test_optimum_fine_tunes_bert_base_and_transformers_loads_it(image_with, tmp_path, version):
    printed = image_with(f"optimum-graphcore=={version}").run("python", PROGRAM, tmp_path / "tuned").stdout
    result = json.loads(printed.splitlines()[-1])
    assert result["version"] == version

    load = transformers.AutoModelForSequenceClassification.from_pretrained
    model, report = load(tmp_path / "tuned", output_loading_info=True)
    assert not any(report.values())
    with torch.no_grad():
        loss = model(**transformers.default_data_collator(result["data"])).loss.item()
    assert loss == pytest.approx(result["loss"], abs=0.01)
    assert loss < 0.6  # a guess between two classes scores 0.69


@pytest.mark.full
@pytest.mark.parametrize("name", ["bert", "gpt2", "vit", "deberta"])
def test_through_optimum_a_model_gives_pytorchs_outputs_and_learns(image_with, tmp_path, name):
    image = image_with("optimum-graphcore==0.7.1")
    printed = image.run("python", PROGRAM.with_name("pretrained_program.py"), name, tmp_path).stdout
    print(printed.splitlines()[-1])
    result = json.loads(printed.splitlines()[-1])
    assert result["largest_difference"] < 1e-4 * result["largest_logit"]
    assert result["loss_after"] < 0.8 * result["loss_before"]
