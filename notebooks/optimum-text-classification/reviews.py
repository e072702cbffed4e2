"""Sentences from reviews, labelled 0 for bad and 1 for good."""

from __future__ import annotations

import random

import datasets

HUB_NAME = "stanfordnlp/sst2"
WORDS = (
    ["dull", "clumsy", "tedious", "awful", "lifeless", "shallow", "boring"],
    ["warm", "clever", "moving", "superb", "lively", "charming", "delightful"],
)


def load(name_or_folder: str) -> datasets.DatasetDict:
    try:
        return datasets.load_dataset(name_or_folder)
    except OSError as error:
        if name_or_folder != HUB_NAME:
            raise
        print(f"SST-2 is out of reach ({type(error).__name__}), so this run uses made-up reviews instead.")
        return datasets.DatasetDict(train=made_up(2000, seed=0), validation=made_up(200, seed=1))


def made_up(count: int, seed: int) -> datasets.Dataset:
    chance = random.Random(seed)
    rows = []
    for _ in range(count):
        label = chance.randrange(2)
        first, second = chance.sample(WORDS[label], 2)
        subject = chance.choice(["film", "story", "script", "cast", "ending"])
        rows.append({"sentence": f"The {subject} is {first} and {second}.", "label": label})
    return datasets.Dataset.from_list(rows)
