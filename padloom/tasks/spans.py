"""Parts of a text: its entities, or the answer to a question."""

import re
import string
from collections import Counter
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from transformers import AutoModelForQuestionAnswering

from loading_scripts.core.arrays import IGNORE
from padloom.fetch.tables import lengths_of, tables_of
from padloom.formats.provenance import label_names_of
from padloom.predicting.answers import padded_on
from padloom.predicting.entities import EntityAnswers, entities_of, is_unspaced
from padloom.predicting.extraction import ABSTAINS, ExtractedAnswers, both_ends, extracts_of
from padloom.predicting.windows import record_starts, stored
from padloom.tasks.classes import TAGS, Tagging
from padloom.tasks.task import Task

ARTICLE, NO_PUNCTUATION = re.compile(r"\b(a|an|the)\b"), str.maketrans("", "", string.punctuation)


def entity_metrics(best: np.ndarray, labels: np.ndarray, rows: Any) -> dict[str, float]:
    """An entity is right if its start, its end and its label are. It counts once, however many windows hold it."""
    table, names = stored(rows, "text", "offsets", "source", "part"), label_names_of(rows)
    firsts = record_starts(table, may_be_apart=True)

    def found(tags: np.ndarray, *, whole_words: bool) -> set[Any]:
        each = entities_of(table, firsts, np.stack([tags, tags], -1), names, whole_words=whole_words)
        return {(at, *entity[:4]) for at, own in enumerate(each) for entity in own}

    truth, guess = found(labels, whole_words=False), found(np.where(labels == IGNORE, IGNORE, best), whole_words=True)
    right = len(truth & guess)
    return {
        "entity_f1": 2 * right / max(len(truth) + len(guess), 1),
        "precision": right / max(len(guess), 1),
        "recall": right / max(len(truth), 1),
    }


def answer_metrics(logits: np.ndarray, labels: Any, rows: Any) -> dict[str, float]:
    """SQuAD's: each question counts with the nearest of its answers. No answer is a choice only if some have none."""
    table = stored(rows, "context", "offsets", "source", "part", "answers")
    firsts = record_starts(table, may_be_apart=True)
    answers = table["answers"].take(firsts).to_pylist()
    matches, overlaps = [], []
    for extract, own in zip(extracts_of(table, firsts, logits, abstains=not all(answers)), answers, strict=True):
        guess, truths = _words(extract.text), list(map(_words, own or [""]))
        matches.append(guess in truths)
        overlaps.append(max(_f1(guess, truth) for truth in truths))
    return {"exact_match": float(np.mean(matches)), "f1": float(np.mean(overlaps))}


def _words(text: str) -> list[str]:
    """In a script without spaces, each character is one."""
    spaced = "".join(f" {char} " * char.isalnum() if is_unspaced(char) else char for char in text.lower())
    return ARTICLE.sub(" ", spaced.translate(NO_PUNCTUATION)).split()


def _f1(guess: list[str], truth: list[str]) -> float:
    return 2 * (Counter(guess) & Counter(truth)).total() / (len(guess) + len(truth)) if guess or truth else 1


class _ByOffsets(Task):
    def collator(self, rows: Any, tokenizer: Any, *, repeatable: bool, model: Any = None) -> Any:
        """The outputs must lie where the rows have their offsets."""
        return padded_on(super().collator(rows, tokenizer, repeatable=repeatable), "right")


class Entities(_ByOffsets, Tagging):
    WITHOUT_LABELS: ClassVar = {"spans_key": None}
    OTHER_FORMAT = "tags"


class Extraction(_ByOffsets):
    IN_CONFIG = (ABSTAINS,)
    WITHOUT_LABELS: ClassVar = {"answers_key": None}

    def fits(self, rows: Any) -> bool:
        return "start_positions" in (rows.features or ())

    def head(self, rows: Any) -> dict[str, Any]:
        names = {0: "start", 1: "end"}
        return {"num_labels": 2, "id2label": names, "label2id": {"start": 0, "end": 1}, "problem_type": None}

    def adapt(self, model: Any, rows: Any, tokenizer: Any) -> dict[str, Any]:
        """Most windows lack the answer, so a model that has seen only answerable questions would give up too often."""
        answers = rows.select_columns("answers")
        tables = tables_of(answers if hasattr(rows, "num_rows") else answers.take(10_000))
        abstains = getattr(model.config, ABSTAINS, False) or any(not lengths_of(own[0]).all() for own in tables)
        setattr(model.config, ABSTAINS, abstains)
        return {}

    def reduced(self, logits: Any, labels: Any) -> Any:
        return both_ends(logits)


SPANS = (Entities(**vars(replace(TAGS[0], metrics=entity_metrics, answers=EntityAnswers))),)
QA = (
    Extraction(
        "answers",
        AutoModelForQuestionAnswering,
        answer_metrics,
        ExtractedAnswers,
        learning_rate=3e-5,
        architectures=".*ForQuestionAnswering(Simple)?",
    ),
)
