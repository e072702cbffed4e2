"""Fine-tunes, evaluates and saves BERT-base with the installed optimum-graphcore. Prints JSON last."""

import json
import sys

import transformers
from optimum.graphcore import IPUConfig, IPUTrainer, IPUTrainingArguments, __version__

MODEL = "google-bert/bert-base-uncased"

output = sys.argv[1]
transformers.set_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
data = [{**tokenizer(text), "labels": label} for label, text in enumerate(["a dull film", "a fine film"])] * 8
model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL)
config = IPUConfig(
    ipus_per_replica=2,
    layers_per_ipu=[5, 7],
    gradient_accumulation_steps=3,
    inference_device_iterations=2,
    embedding_serialization_factor=2,
    recompute_checkpoint_every_layer=True,
    optimizer_state_offchip=True,
)
arguments = IPUTrainingArguments(
    output,
    per_device_train_batch_size=2,
    per_device_eval_batch_size=2,
    max_steps=4,
    learning_rate=5e-5,
    report_to="none",
    **({"pod_type": "pod4"} if __version__.startswith("0.6") else {"n_ipu": 4}),
)
trainer = IPUTrainer(model, config, arguments, train_dataset=data, eval_dataset=data)
trainer.train()
loss = trainer.evaluate()["eval_loss"]
trainer.save_model()
print(json.dumps({"loss": loss, "data": data, "version": __version__}))
