"""Writes model repositories."""

from models import options

import poptorch


def tensor(kind, name, dims, data_type="FP32", more=""):
    return f'{kind} {{ name: "{name}" data_type: TYPE_{data_type} dims: {dims} {more} }}\n'


def config(max_batch_size=8, takes=(4,), gives=(4,), more=""):
    """That of a model with one input and one output."""
    tensors = tensor("input", "input_0", list(takes)) + tensor("output", "output_0", list(gives))
    return f'backend: "poplar"\nmax_batch_size: {max_batch_size}\n{tensors}{more}\n'


def export(folder, text, model, *inputs, version=1, replicas=1):
    wrapped = poptorch.inferenceModel(model.eval(), options(replicas=replicas))
    wrapped.compileAndExport(folder / str(version) / "executable.popef", *inputs, export_model=False)
    wrapped.destroy()
    (folder / "config.pbtxt").write_text(text)
