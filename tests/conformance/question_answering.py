"""Scores a question-answering model in plain PyTorch, and on the simulator in float32 and in half precision.

Run it on the pytorch image's Python, with transformers and safetensors installed.
"""

import argparse
import json
import re
import statistics
import string
import sys
from collections import Counter, defaultdict
from pathlib import Path

import torch
import transformers

import poptorch

WINDOW, STRIDE, LONGEST_ANSWER = 384, 128, 30
LENGTH_STEP = 32  # each padded length needs a compilation of its own
F1_MARGINS = {"float32": 0, "half": 0.5}


class Logits(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.model = transformers.AutoModelForQuestionAnswering.from_pretrained(name).eval()

    def forward(self, tokens, mask):
        return self.model(tokens, mask, return_dict=False)


def read_questions(path):
    articles = json.loads(path.read_text(encoding="utf-8-sig"))["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    return [{**question, "context": each["context"]} for each in paragraphs for question in each["qas"]]


def windows_by_length(questions, tokenizer):
    """A long passage is cut into overlapping windows, each beside its question."""
    found = defaultdict(list)
    for number, question in enumerate(questions):
        encoded = tokenizer(
            question["question"],
            question["context"],
            truncation="only_second",
            max_length=WINDOW,
            stride=STRIDE,
            padding=True,
            pad_to_multiple_of=LENGTH_STEP,
            return_overflowing_tokens=True,
        )
        for window in encoded.encodings:
            found[len(window.ids)].append((number, window))
    return found


def best_span(window, start_logits, end_logits):
    """Its score, and where it lies in the passage."""
    in_passage = torch.tensor([sequence == 1 for sequence in window.sequence_ids])
    allowed = (in_passage[:, None] & in_passage).triu().tril(LONGEST_ANSWER - 1)
    scores = (start_logits.float().T + end_logits.float()).masked_fill(~allowed, -torch.inf)
    start, end = divmod(scores.argmax().item(), len(window.ids))
    return scores.max().item(), window.offsets[start][0], window.offsets[end][1]


def answer(questions, windows, model, simulated):
    spans = defaultdict(list)
    for same_length in windows.values():
        options = poptorch.Options().showCompilationProgressBar(False)
        run = poptorch.inferenceModel(model, options) if simulated else torch.no_grad()(model.forward)
        for number, window in same_length:
            logits = run(torch.tensor([window.ids]), torch.tensor([window.attention_mask]))
            spans[number].append(best_span(window, *logits))
        if simulated:
            run.destroy()
    return [each["context"][slice(*max(spans[number])[1:])] for number, each in enumerate(questions)]


def words(text):
    """As SQuAD's measure counts them: without case, punctuation or articles."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return Counter(re.sub(r"\b(a|an|the)\b", " ", bare).split())


def f1(given, true):
    shared = sum((words(given) & words(true)).values())
    return shared and 200 * shared / sum((words(given) + words(true)).values())


def mean_f1(questions, answers):
    return statistics.mean(
        max(f1(given, true["text"]) for true in question["answers"])
        for question, given in zip(questions, answers)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path, help="a JSON file in SQuAD 1.1's format")
    parser.add_argument("--model", default="distilbert/distilbert-base-cased-distilled-squad")
    arguments = parser.parse_args()
    questions, model = read_questions(arguments.questions), Logits(arguments.model)
    windows = windows_by_length(questions, transformers.AutoTokenizer.from_pretrained(arguments.model))

    plain = answer(questions, windows, model, simulated=False)
    target = mean_f1(questions, plain)
    print(f"{len(questions)} questions. Plain PyTorch: F1 {target:.2f}", flush=True)
    within = []
    for precision, margin in F1_MARGINS.items():
        given = answer(questions, windows, model.half() if precision == "half" else model, simulated=True)
        score, differing = mean_f1(questions, given), sum(a != b for a, b in zip(given, plain))
        print(f"Simulated IPU, {precision}: F1 {score:.2f}; {differing} answers differ", flush=True)
        within.append(abs(score - target) <= margin)
    sys.exit(0 if all(within) else f"An F1 is further from plain PyTorch's than allowed: {F1_MARGINS}")


if __name__ == "__main__":
    main()
