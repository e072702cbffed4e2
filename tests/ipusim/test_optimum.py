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
