"""Runs a model through optimum-graphcore and in plain PyTorch, then fine-tunes it. Prints JSON last.

Usage: python pretrained_program.py NAME FOLDER
"""

import copy
import json
import sys

import torch
import transformers
from optimum.graphcore import IPUConfig, IPUTrainer, IPUTrainingArguments

ANIMALS = [
    *("cat", "dog", "horse", "bird", "fish", "goat", "sheep", "mouse", "wolf"),
    *("bear", "fox", "duck", "pig", "cow", "frog", "lion", "tiger", "snake"),
]
HELD_OUT = 3


def masked_sentences():
    """Each hides a word that nobody would guess."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("bert-base-uncased")
    data = [dict(tokenizer(f"the {animal} lives in a [MASK].")) for animal in ANIMALS]
    answer = tokenizer.convert_tokens_to_ids("piano")
    for one in data:
        one["labels"] = [answer if token == tokenizer.mask_token_id else -100 for token in one["input_ids"]]
    return data


def bert():
    return transformers.AutoModelForMaskedLM.from_pretrained("bert-base-uncased"), masked_sentences(), 5e-5


def gpt2():
    tokenizer = transformers.AutoTokenizer.from_pretrained("gpt2")
    data = [dict(tokenizer(f"The {animal} lives in a green piano.")) for animal in ANIMALS]
    data = [{**one, "labels": one["input_ids"]} for one in data]
    return transformers.AutoModelForCausalLM.from_pretrained("gpt2"), data, 5e-5


def vit():
    """Noisy stripes, which run across in class 0 and down in class 1."""
    stripes = (torch.arange(224) // 8 % 2 * 2.0 - 1).expand(3, 224, 224)
    images = [stripes.transpose(1, 2), stripes]
    data = [
        {"pixel_values": images[n % 2] + 0.3 * torch.randn(3, 224, 224), "labels": n % 2} for n in range(12)
    ]
    load = transformers.AutoModelForImageClassification.from_pretrained
    return load("google/vit-base-patch16-224"), data, 1e-4


def deberta():
    """A narrow one with random weights. Its relative attention is what calls the SDK's custom operation."""
    config = transformers.DebertaConfig(
        vocab_size=30522,
        hidden_size=32,
        intermediate_size=64,
        num_attention_heads=2,
        max_position_embeddings=16,
        relative_attention=True,
        pos_att_type=["c2p", "p2c"],
        initializer_range=0.2,
    )
    return transformers.DebertaForMaskedLM(config), masked_sentences(), 1e-2


def in_plain_pytorch(model, data):
    with torch.no_grad():
        return model.eval()(**transformers.default_data_collator(data))


name, folder = sys.argv[1:]
transformers.set_seed(0)
model, data, learning_rate = {"bert": bert, "gpt2": gpt2, "vit": vit, "deberta": deberta}[name]()
held_out, training_data = data[:HELD_OUT], data[HELD_OUT:]
before = in_plain_pytorch(copy.deepcopy(model), held_out)

config = IPUConfig(
    ipus_per_replica=2,
    layers_per_ipu=[5, 7],
    # A language model's head goes back to the first IPU, which makes a third stage.
    gradient_accumulation_steps=3 if name == "vit" else 5,
    inference_device_iterations=HELD_OUT,
    optimizer_state_offchip=True,
    enable_half_partials=False,
)
arguments = IPUTrainingArguments(
    folder,
    n_ipu=2,
    fp32=True,
    per_device_train_batch_size=1,
    per_device_eval_batch_size=1,
    num_train_epochs=1,
    learning_rate=learning_rate,
    lr_scheduler_type="constant",
    report_to="none",
)
trainer = IPUTrainer(model, config, arguments, train_dataset=training_data)
unlabelled = [{key: value for key, value in one.items() if key != "labels"} for one in held_out]
predictions = trainer.predict(unlabelled).predictions
logits = torch.tensor(predictions[0] if isinstance(predictions, tuple) else predictions)
assert logits.shape == before.logits.shape
trainer.train()
trainer.save_model()
after = in_plain_pytorch(type(model).from_pretrained(folder), held_out)
results = {
    "largest_difference": (logits - before.logits).abs().max(),
    "largest_logit": before.logits.abs().max(),
    "loss_before": before.loss,
    "loss_after": after.loss,
}
print(json.dumps({key: value.item() for key, value in results.items()}))
