"""Write the model repository models/, and expected.json with plain PyTorch's outputs.

Usage, in the pytorch image: python export_triton.py [SEED]
"""

import json
import sys
from pathlib import Path

import torch

import poptorch

CONFIG = """\
name: "tiny"
backend: "poplar"
max_batch_size: 8
input { name: "input_0" data_type: TYPE_FP32 dims: [4] }
output { name: "output_0" data_type: TYPE_FP32 dims: [3] }
"""

rows = torch.linspace(-1, 1, 12).reshape(3, 4)
torch.manual_seed(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
model = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 3)).eval()
Path("expected.json").write_text(json.dumps({"input": rows.tolist(), "output": model(rows).tolist()}))

Path("models/tiny/1").mkdir(parents=True, exist_ok=True)
Path("models/tiny/config.pbtxt").write_text(CONFIG)
poptorch.inferenceModel(model).compileAndExport(
    "models/tiny/1/executable.popef", torch.zeros(8, 4), export_model=False
)
