"""Loading, encoding and scoring questions in SQuAD's format."""

from __future__ import annotations

import random
from collections.abc import Iterable
from typing import Any

import datasets
import torch

HUB_NAME = "rajpurkar/squad"
LONGEST_ANSWER = 20


def load(name_or_folder: str) -> Any:
    try:
        return datasets.load_dataset(name_or_folder)
    except OSError as error:
        if name_or_folder != HUB_NAME:
            raise
        print(f"SQuAD is out of reach ({type(error).__name__}), so this run uses made-up questions instead.")
        return {"train": made_up(2000, seed=0), "validation": made_up(200, seed=1)}


def made_up(count: int, seed: int) -> list[dict[str, Any]]:
    chance = random.Random(seed)
    examples = []
    for _ in range(count):
        person = chance.choice(["The baker", "The pilot", "The nurse", "The painter", "The judge"])
        city = chance.choice(["Oslo", "Lima", "Cairo", "Perth", "Dublin", "Seoul", "Bristol"])
        year = str(chance.randrange(1950, 2020))
        facts = [f"{person} works in {city}.", f"{person} was born in {year}.", f"{person} likes long walks."]
        context = " ".join(chance.sample(facts, len(facts)))
        question, answer = chance.choice([("Where does {} work?", city), ("When was {} born?", year)])
        answers = {"text": [answer], "answer_start": [context.index(answer)]}
        examples.append({"question": question.format(person.lower()), "context": context, "answers": answers})
    return examples


def encode(examples: Iterable[Any], tokenizer: Any, length: int, count: int) -> list[dict[str, torch.Tensor]]:
    """The first `count` examples whose answer lies within `length` tokens."""
    features = []
    for example in examples:
        if not example["answers"]["text"]:
            continue
        tokens = tokenizer(
            example["question"], example["context"], max_length=length, truncation=True, padding="max_length"
        )
        first = example["answers"]["answer_start"][0]
        last = first + len(example["answers"]["text"][0]) - 1
        start, end = (tokens.char_to_token(character, sequence_index=1) for character in (first, last))
        if start is not None and end is not None:
            feature = {**tokens, "start_positions": start, "end_positions": end}
            features.append({name: torch.tensor(value) for name, value in feature.items()})
        if len(features) == count:
            return features
    raise ValueError(
        f"Only {len(features)} of the {count} examples needed fit in {length} tokens. Use more data."
    )


def best_spans(
    start_logits: torch.Tensor, end_logits: torch.Tensor, in_context: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The first and last token of the likeliest answer to each question."""
    length = start_logits.shape[1]
    scores = start_logits.float()[:, :, None] + end_logits.float()[:, None, :]
    allowed = (in_context[:, :, None] * in_context[:, None, :]).triu().tril(LONGEST_ANSWER - 1).bool()
    best = scores.masked_fill(~allowed, -torch.inf).flatten(1).argmax(dim=1)
    return best // length, best % length


def overlap(
    starts: torch.Tensor, ends: torch.Tensor, true_starts: torch.Tensor, true_ends: torch.Tensor
) -> torch.Tensor:
    """The F1 score of each predicted span of tokens against the true one."""
    shared = (torch.minimum(ends, true_ends) - torch.maximum(starts, true_starts) + 1).clamp(min=0)
    return 2 * shared / (ends - starts + 1 + true_ends - true_starts + 1)
