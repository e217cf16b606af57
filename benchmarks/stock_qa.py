"""Extractive answers without padloom, by the steps of the `transformers` example. It pads each batch by itself."""

import json
import re
import string
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from transformers import AutoModelForQuestionAnswering, AutoTokenizer, Trainer, TrainingArguments

WINDOWS = {"truncation": "only_second", "max_length": 384, "stride": 128, "return_overflowing_tokens": True}
CANDIDATES, LONGEST = 20, 30


def questions_in(source: Path) -> list[dict[str, Any]]:
    paragraphs = (own for article in json.loads(source.read_bytes())["data"] for own in article["paragraphs"])
    return [question | {"context": own["context"]} for own in paragraphs for question in own["qas"]]


def _windows(tokenizer: Any, rows: Any) -> Any:
    return tokenizer(
        [own.lstrip() for own in rows["question"]], rows["context"], return_offsets_mapping=True, **WINDOWS
    )


def training_features(tokenizer: Any, rows: Any) -> Any:
    encoded, positions = _windows(tokenizer, rows), []
    for number, (record, offsets) in enumerate(
        zip(encoded.pop("overflow_to_sample_mapping"), encoded.pop("offset_mapping"), strict=True)
    ):
        answers, first = rows["answers"][record], encoded.sequence_ids(number).index(1)
        start, last = answers["answer_start"][0], len(offsets) - 2
        end = start + len(answers["text"][0])
        if offsets[first][0] > start or offsets[last][1] < end:
            positions.append((0, 0))
            continue
        while offsets[first][1] <= start:
            first += 1
        while offsets[last][0] >= end:
            last -= 1
        positions.append((first, last))
    encoded["start_positions"], encoded["end_positions"] = map(list, zip(*positions, strict=True))
    return encoded


def predict(name: str, source: str, output: str) -> None:
    tokenizer, questions = AutoTokenizer.from_pretrained(name), Dataset.from_list(questions_in(Path(source)))

    def features(rows: Any, numbers: list[int]) -> Any:
        encoded = _windows(tokenizer, rows)
        encoded["record"] = [numbers[at] for at in encoded.pop("overflow_to_sample_mapping")]
        for at, offsets in enumerate(encoded["offset_mapping"]):
            offsets[:] = [
                own if side == 1 else None for own, side in zip(offsets, encoded.sequence_ids(at), strict=True)
            ]
        return encoded

    rows = questions.map(features, batched=True, with_indices=True, remove_columns=questions.column_names)
    arguments = TrainingArguments(tempfile.mkdtemp(), disable_tqdm=True)
    trainer = Trainer(AutoModelForQuestionAnswering.from_pretrained(name), arguments, processing_class=tokenizer)
    found = defaultdict[int, list[Any]](list)
    for row, first, last in zip(rows, *trainer.predict(rows).predictions, strict=True):
        offsets = row["offset_mapping"]
        starts, ends = (
            [at for at in np.argsort(-own)[:CANDIDATES] if at < len(offsets) and offsets[at]] for own in (first, last)
        )
        spans = ((start, end) for start in starts for end in ends if 0 <= end - start < LONGEST)
        found[row["record"]] += [(first[s] + last[e], offsets[s][0], offsets[e][1]) for s, e in spans]
    with open(output, "w") as file:
        for number, context in enumerate(questions["context"]):
            _, start, end = max(found[number], default=(0, 0, 0))
            print(json.dumps({"prediction": context[start:end]}), file=file)


def f1_of(found: list[dict[str, Any]], source: Path) -> float:
    """SQuAD's, in points."""

    def words(text: str) -> Counter[str]:
        bare = "".join(char for char in text.lower() if char not in string.punctuation)
        return Counter(re.sub(r"\b(an?|the)\b", " ", bare).split())

    def f1(guess: Counter[str], truth: Counter[str]) -> float:
        return 200 * (guess & truth).total() / max(guess.total() + truth.total(), 1)

    pairs = zip(found, questions_in(source), strict=True)
    return float(
        np.mean([max(f1(words(own["prediction"]), words(a["text"])) for a in q["answers"]) for own, q in pairs])
    )


if __name__ == "__main__":
    predict(*sys.argv[1:])
