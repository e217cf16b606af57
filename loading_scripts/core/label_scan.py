"""Looks at the labels of all splits, and decides how to store them."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field

from loading_scripts.core.errors import FormatError, listed, shown
from loading_scripts.core.files import Place
from loading_scripts.core.labels import Label, LabelMap, LabelRules, class_key
from loading_scripts.core.limits import MAX_CLASSES
from loading_scripts.core.readers import Records

COMMA_NUMBER = re.compile(r"\s*[-+]?\d[\d.'\s]*,\d[\d,.]*\s*")


@dataclass
class _Seen:
    """A split's distinct labels, each with the first place that it stands in."""

    labels: dict[Label, Place] = field(default_factory=dict)
    null: Place | None = None
    kinds: set[type] = field(default_factory=set)


class LabelScan:
    """`add` every block of records, then `decide`. The outcome does not depend on their order."""

    def __init__(self, rules: LabelRules) -> None:
        self.rules = rules
        self.splits: dict[str, _Seen] = defaultdict(_Seen)
        self.notes: list[str] = []

    def add(self, records: Records, key: str) -> None:
        seen = self.splits[records.shard.split]
        written, meanings = self.rules.read(records, key)
        index = 0
        for value, label in meanings.items():
            if label in seen.labels or (label is None and seen.null):
                continue
            # One example of each kind is all that regression needs, and keeps the scan's memory flat.
            enough = len(seen.labels) > (1 if self._is_regression() else MAX_CLASSES)
            if enough and type(label) in seen.kinds:
                continue
            index = written.index(value, index)
            if label is None:
                seen.null = records.place(index)
            else:
                seen.labels[label] = records.place(index)
                seen.kinds.add(type(label))

    def has_label(self, split: str) -> bool:
        """Whether the split is known not to be wholly unlabelled."""
        return bool(self.splits[split].labels.keys() - {-1})

    def decide(self) -> LabelMap:
        minus_one_is_a_label = -1 in self.splits["train"].labels or -1 in LabelMap(self.rules, self.rules.names).ids
        unlabelled = frozenset(
            split
            for split, seen in self.splits.items()
            if not self.has_label(split) and not (seen.labels and minus_one_is_a_label)
        )
        labels: dict[Label, Place] = {}
        for split, seen in self.splits.items():
            if split not in unlabelled:
                labels |= {label: place for label, place in seen.labels.items() if label not in labels}
        mapping = LabelMap(self.rules, self.rules.names or self._classes(labels), unlabelled)
        for split, seen in self.splits.items():
            if seen.null and mapping.refuses_nulls(split):
                raise self.rules.null_error(seen.null, split)
        return mapping

    def unseen_in_training(self, mapping: LabelMap) -> list[str]:
        """Notes on the classes that a model trained on the train split has no example of."""
        trained = set(map(class_key, self.splits["train"].labels))
        if mapping.classes is None or not trained:
            return []
        notes = []
        for split, seen in self.splits.items():
            unseen = [label for label in seen.labels if class_key(label) not in trained]
            if unseen and split not in mapping.unlabelled_splits:
                notes.append(f"Labels in {split} that are unseen in training: {listed(unseen)}.")
        return notes

    def _is_regression(self) -> bool:
        if self.rules.names or self.rules.kind:
            return self.rules.kind == "float"
        return any(float in seen.kinds for seen in self.splits.values())

    def _classes(self, labels: dict[Label, Place]) -> list[Label] | None:
        words = [label for label in labels if isinstance(label, str)]
        numbers = sorted(label for label in labels if not isinstance(label, str))
        if words and numbers:
            raise _clash(
                labels,
                (numbers[0], words[0]),
                "mix a number and a word. Fix one, name it in missing_label=, or list all in label_names=.",
            )
        if self._is_regression():
            return None
        if len(labels) > MAX_CLASSES:
            raise FormatError(
                f"{list(labels.values())[MAX_CLASSES]}: there are more than {MAX_CLASSES:,} distinct labels, "
                'the limit for classes. Check label_key=, or pass label_type="float".'
            )
        if words:
            return self._word_classes(words, labels)
        if -1 in labels and 0 in labels:
            raise _clash(
                labels,
                (-1, 0),
                f"leave open whether -1 is a class or means no label. Pass label_names={shown(numbers)} "
                "for a class, or missing_label=-1.",
            )
        if not numbers or numbers[0] < 0 or any(isinstance(number, float) for number in numbers):
            return list(numbers)
        return self._ids_as_written(list(map(int, numbers)), labels)

    def _word_classes(self, words: list[str], labels: dict[Label, Place]) -> list[Label]:
        spellings: dict[str, str] = {}
        for word in words:
            other = spellings.setdefault(_spelling(word), word)
            if other != word:
                how = "differ only in case, spacing, a full stop or Unicode form"
                raise _clash(labels, (other, word), f"{how}. Write them the same way, or list all in label_names=.")
        if self.rules.kind is None and all(map(COMMA_NUMBER.fullmatch, words)):
            raise FormatError(
                f"{labels[words[0]]}: the label {shown(words[0])} may be a number with a decimal comma. "
                'Pass label_type="float" if it is, or label_type="class".'
            )
        return [*sorted(word.strip() for word in spellings.values())]

    def _ids_as_written(self, numbers: list[int], labels: dict[Label, Place]) -> list[Label]:
        fix = f"Pass label_names={shown(numbers, 120)} to number the classes from 0"
        if numbers[-1] >= MAX_CLASSES:
            raise FormatError(
                f"{labels[numbers[-1]]}: the label {shown(numbers[-1])} is past the largest class id, "
                f'{MAX_CLASSES - 1:,}. {fix}, or label_type="float" for regression.'
            )
        if unused := numbers[-1] + 1 - len(numbers):
            self.notes.append(f"{unused:,} of the class ids 0 to {numbers[-1]} are unused. {fix}.")
        return list(range(numbers[-1] + 1))


def _spelling(word: str) -> str:
    """A label without what a slip of the hand changes."""
    letters = "".join(filter(str.isprintable, "".join(unicodedata.normalize("NFKC", word).split()))).casefold()
    return letters.removesuffix(".") if letters[-2:-1].isalpha() else letters


def _clash(labels: dict[Label, Place], pair: tuple[Label, Label], problem: str) -> FormatError:
    first, second = pair
    return FormatError(f"The labels {shown(first)} ({labels[first]}) and {shown(second)} ({labels[second]}) {problem}")
