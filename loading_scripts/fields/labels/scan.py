"""Looks at the labels of all splits, and decides how to store them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from loading_scripts.fields.labels import doubts
from loading_scripts.fields.labels.decimal_marks import DecimalMarks
from loading_scripts.fields.labels.doubts import clash
from loading_scripts.fields.labels.file_ends import LAST_ROWS, FileEnds, refuse_headers
from loading_scripts.fields.labels.values import Label, LabelMap, LabelRules, class_key, name_key, parse_label
from loading_scripts.files.data_files import DataFile, Place
from loading_scripts.files.errors import FormatError, listed, shown
from loading_scripts.files.limits import MAX_CLASSES
from loading_scripts.files.readers import Records

FIRST_LOOK = 100
"""The first records, which mostly tell whether the labels are for a regression."""


@dataclass
class _Seen:
    """A split's distinct labels, each with the first place that it stands in."""

    labels: dict[Label, Place] = field(default_factory=dict)
    null: Place | None = None
    kinds: set[type] = field(default_factory=set)
    counts: Counter[Label | None] = field(default_factory=Counter)


class LabelScan:
    """`add` every block of records, each file's in order, then `decide`."""

    def __init__(self, rules: LabelRules) -> None:
        self.rules = rules
        self.forget()

    def forget(self) -> None:
        """Drop what was seen, which need not travel to the workers."""
        self.splits: dict[str, _Seen] = defaultdict(_Seen)
        self.notes: list[str] = []
        self.ends: dict[tuple[DataFile, str], FileEnds] = defaultdict(FileEnds)
        self.marks: dict[DataFile, DecimalMarks] = defaultdict(DecimalMarks)
        self.declared: dict[DataFile, list[str]] = {}
        """The class names that Parquet files bring along."""

    def add(self, records: Records, key: str) -> None:
        """Of a regression's plain numbers, only those that can tell something are read one by one."""
        if not self.ends and len(records) > FIRST_LOOK:
            self._add(replace(records.take(np.arange(FIRST_LOOK)), open_column=None), key)
            records = replace(records.take(np.arange(FIRST_LOOK, len(records))), lacks_header=False)
        if (
            len(records) > FIRST_LOOK
            and self._is_regression()
            and (numbers := self.rules.numbers(records, key)) is not None
        ):
            file, last = records.shard.file, range(len(records))[-LAST_ROWS:]
            marked = self.marks[file].telling(records.columns[key]) if self._reads_commas(records) else []
            is_missing = np.isnan(numbers)
            extremes = (np.nanargmin(numbers), np.nanargmax(numbers)) if not is_missing.all() else ()
            telling = np.unique([0, is_missing.argmax(), *extremes, *marked, *last])
            ends = self.ends[file, records.shard.split]
            ends.above, records = ends.above.with_more(np.delete(numbers, telling)), records.take(telling)
        self._add(records, key)

    def _reads_commas(self, records: Records) -> bool:
        return self.rules.kind == "float" or records.decimal_comma

    def _add(self, records: Records, key: str) -> None:
        shard, block = records.shard, self.rules.read(records, key)
        ends = self.ends[shard.file, shard.split]
        if not self.rules.of_words:
            ends.add(records, key, block)
        if self._reads_commas(records):
            self.marks[shard.file].add(records, block)
        if key in records.classes:
            self.declared[shard.file] = records.classes[key]
        seen, counts, firsts = (
            self.splits[shard.split],
            np.bincount(block.codes),
            np.full(len(block.meanings), len(records)),
        )
        np.minimum.at(firsts, block.codes, np.arange(len(records)))
        for label, count, first in zip(block.meanings, counts.tolist(), firsts.tolist(), strict=False):
            if label is None:
                seen.null = seen.null or records.place(first)
            elif label not in seen.labels:
                # One example of each kind is all that regression needs, and keeps the scan's memory flat.
                if type(label) in seen.kinds and len(seen.labels) > (1 if self._is_regression() else MAX_CLASSES):
                    continue
                seen.labels[label] = records.place(first)
                seen.kinds.add(type(label))
            seen.counts[label] += count

    def has_label(self, split: str) -> bool:
        """Whether the split is known not to be wholly unlabelled."""
        return any(label != -1 for label in self.splits[split].labels)

    def decide(self, *, in_lists: bool = False) -> LabelMap:
        """`in_lists` says that the labels were taken from lists, one by one."""
        self._in_lists = in_lists
        minus_one_is_a_label = -1 in self.splits["train"].labels or -1 in LabelMap(self.rules, self.rules.names).ids
        unlabelled = frozenset(
            split
            for split, seen in self.splits.items()
            if not self.has_label(split) and not (seen.labels and minus_one_is_a_label)
        )
        labels: dict[Label, Place] = {}
        counts: Counter[Label | None] = Counter()
        for split, seen in self.splits.items():
            if split not in unlabelled:
                counts.update(seen.counts)
                labels |= {label: place for label, place in seen.labels.items() if label not in labels}
        if not self.rules.names and not self.rules.of_words:
            self._check_ends(counts)
        for marks in self.marks.values() if self._is_regression() else ():
            marks.refuse_ambiguous()
        named = self.rules.names or self._saved_classes(labels) or self._declared_classes(labels)
        classes = named or self._classes(labels, counts)
        has_names = self.rules.names and all(isinstance(parse_label(name), str) for name in self.rules.names)
        by_number = bool(has_names and labels and all(type(label) is int for label in labels))
        mapping = LabelMap(self.rules, classes, unlabelled, by_number, in_lists)
        for split, seen in self.splits.items():
            if seen.null and mapping.refuses_nulls(split) and (split in unlabelled or not self.rules.skips_bad):
                raise FormatError(f"{seen.null}: {self.rules.null_fault(split)}")
        return mapping

    def unseen_in_training(self, mapping: LabelMap) -> list[str]:
        """Notes on the classes that a model trained on the train split has no example of."""
        if mapping.classes is None or not self.splits["train"].labels or len(self.splits) == 1:
            return []
        notes, trained = [], set(map(class_key, self.splits["train"].labels))
        for split, seen in self.splits.items():
            unseen = [label for label in seen.labels if class_key(label) not in trained]
            if unseen and split not in mapping.unlabelled_splits:
                notes.append(f"Labels in {split} that are unseen in training: {listed(unseen)}.")
        return notes

    def _is_regression(self) -> bool:
        if self.rules.names or self.rules.kind:
            return self.rules.kind == "float"
        return not self.declared and any(float in seen.kinds for seen in self.splits.values())

    def _check_ends(self, counts: Counter[Label | None]) -> None:
        refuse_headers(list(self.ends.values()), counts)
        for ends in self.ends.values():
            if not self._in_lists:
                ends.refuse_totals()
            if not self._is_regression() and (ends.last[-1].label is not None or self.rules.unlabelled == "error"):
                ends.refuse_cut(counts)

    def _saved_classes(self, labels: dict[Label, Place]) -> list[object] | None:
        """A trained head's classes, if they cover the labels in any case. Its outputs must keep their meaning."""
        if not (names := self.rules.saved_names):
            return None
        keys = set(map(class_key, labels))
        spellings = {str(key).casefold(): key for key in keys}
        saved = [str(name_key(name)).casefold() for name in names]
        is_distinct = len(spellings) == len(keys) > 0 and len(set(saved)) == len(names) > 1
        if self._is_regression() or not is_distinct or not spellings.keys() <= set(saved):
            return None
        self.notes.append(f"The classes are those of the tokenizer's model, in its order: {listed(names, 5)}.")
        return [spellings.get(key, name) for key, name in zip(saved, names, strict=True)]

    def _declared_classes(self, labels: dict[Label, Place]) -> list[str] | None:
        """The names of the first file that names all labels, in its order. Training files come first."""
        training = {file for file, split in self.ends if split == "train"}
        for file in sorted(self.declared, key=lambda file: file not in training) if self.rules.kind != "float" else ():
            names = [name for name in self.declared[file] if name_key(name) not in self.rules.missing_keys]
            ids = LabelMap(self.rules, names).ids
            if len(ids) < len(names):
                raise FormatError(f"{file.name}: two of its classes, {listed(names)}, mean the same label. Rename one.")
            if all(class_key(label) in ids for label in labels):
                return list(names)
        return None

    def _classes(self, labels: dict[Label, Place], counts: Counter[Label | None]) -> list[Label] | None:
        words: dict[Label, Place] = {label: place for label, place in labels.items() if isinstance(label, str)}
        numbers = sorted((label for label in labels if not isinstance(label, str)), key=lambda n: (n + 0, str(n)))
        if self.rules.kind is None and not (self._is_regression() or self._in_lists) and len(labels) <= MAX_CLASSES:
            doubts.refuse_class_per_row(labels, counts.total() - counts[None])
            doubts.refuse_lists(labels)
        if words and numbers:
            raise clash(
                labels,
                (numbers[0], next(iter(words))),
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
            return self._word_classes(words)
        if -1 in labels and 0 in labels:
            raise clash(
                labels,
                (-1, 0),
                f"leave open whether -1 is a class or means no label. Pass label_names={shown(numbers)} "
                "for a class, or missing_label=-1.",
            )
        if not numbers or numbers[0] < 0 or any(isinstance(number, float) for number in numbers):
            return list(numbers)
        return self._ids_as_written(list(map(int, numbers)), labels)

    def _word_classes(self, words: dict[Label, Place]) -> list[Label]:
        if not self.rules.of_words:
            doubts.refuse_placeholders(words)
        doubts.refuse_near_twins(words)
        if self.rules.kind is None:
            doubts.refuse_decimal_commas(words)
        names = sorted(str(word).strip() for word in words)
        return [*sorted(names, key=lambda name: name != "O" or not self.rules.of_words)]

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
