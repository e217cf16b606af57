"""Labels that would load as classes, but are probably something else."""

import re
import unicodedata
from collections.abc import Mapping
from statistics import median

from loading_scripts.fields.labels.values import Label, class_key, parse_label
from loading_scripts.files.data_files import Place
from loading_scripts.files.errors import FormatError, shown

Places = Mapping[Label, Place]
"""Each distinct label, with the first place that it stands in."""

PLACEHOLDERS = {"-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "n/a", "#n/a", "<na>", "null", "nan", "\\n"}
COMMA_NUMBER = re.compile(r"\s*[-+]?\d[\d.'\s]*,\d[\d,.]*\s*")
BRACKETED = re.compile(r"""\[[-+\d\s.]*\]|\[[^][]*[,'"][^][]*\]|\([^()]*,[^()]*\)|\{[^{}]*[,'"][^{}]*\}""")
SEPARATOR, MAY_BE_LIST = re.compile(r"[,;|]"), re.compile(r"[,;|[{]")
NAME = re.compile(r"[a-zA-Z]+([-_./:]+[a-zA-Z]+)*\??|[a-zA-Z]+ [a-zA-Z]+")
FEWEST_ROWS, FEWEST_ROWS_OF_NAMES = 20, 200


def refuse_class_per_row(labels: Places, rows: int) -> None:
    """Nine in ten labels are new. Half are enough if they read like sentences, and in a tiny file all must be.

    A small sample of many classes has few repeats too, so labels that are spelled like names need more rows.
    """
    if len(labels) <= rows / 2:
        return
    texts = [str(label).strip() for label in labels]
    names = sum(bool(NAME.fullmatch(text)) for text in texts) > len(texts) / 2
    prose = texts and not names and (median(len(text.split()) for text in texts) >= 3 or median(map(len, texts)) >= 25)
    if rows >= (FEWEST_ROWS_OF_NAMES if names else FEWEST_ROWS):
        suspect = len(labels) > rows * (0.5 if prose else 0.9)
    else:
        suspect = bool(prose) and len(labels) == rows > 2
    if suspect:
        label, place = next(iter(labels.items()))
        raise FormatError(
            f"{place}: {rows:,} records have {len(labels):,} different labels, such as {shown(label)}, so nearly each "
            "would be a class of its own. Check that text_key= and label_key= name the right columns. If they do, "
            'pass label_type="class", or label_type="float" for numbers.'
        )


def refuse_lists(labels: Places) -> None:
    """Labels in brackets, or made of other labels. `Arts, Culture` beside `Arts` is just a name."""
    words = [label.strip() for label in labels if isinstance(label, str) and MAY_BE_LIST.search(label)]
    alone = set(map(class_key, labels if words else ()))
    orders: dict[frozenset[Label | None], list[Label | None]] = {}
    for word in words:
        parts = [class_key(parse_label(part)) for part in SEPARATOR.split(word)]
        known = [part in alone for part in parts]
        reordered = orders.setdefault(frozenset(parts), parts) != parts
        if BRACKETED.fullmatch(word) or (
            len(parts) > 1 and (all(known) or reordered or (any(known) and " " not in word))
        ):
            place = next(place for label, place in labels.items() if str(label).strip() == word)
            separator = found[0] if (found := SEPARATOR.search(word)) else ","
            decimal = ' For decimal commas, pass label_type="float".' if COMMA_NUMBER.fullmatch(word) else ""
            raise FormatError(
                f"{place}: the labels look like lists, such as {shown(word)}, and each spelling would be a class of "
                f'its own. For several labels, pass label_separator="{separator}". If each is one class, pass '
                f'label_type="class".{decimal}'
            )


def refuse_placeholders(words: Places) -> None:
    """Beside other signs, as in `+` and `-`, a sign is a class."""
    found = [word for word in words if str(word).strip().casefold() in PLACEHOLDERS]
    if found and any(word not in found and not any(map(str.isalnum, str(word))) for word in words):
        found = [word for word in found if any(map(str.isalnum, str(word)))]
    if found:
        raise FormatError(
            f"{words[found[0]]}: the label {shown(found[0])} may be a class, or mean no label. Pass "
            f'missing_label={shown(found if found[1:] else found[0])} (with unlabelled="drop" to leave such records '
            f"out), or label_names={shown(sorted(map(str, words)), 120)} for a class."
        )


def refuse_near_twins(words: Places) -> None:
    spellings: dict[str, Label] = {}
    for word in words:
        if (other := spellings.setdefault(_spelling(str(word)), word)) != word:
            how = "differ only in case, spacing, a full stop or Unicode form"
            raise clash(words, (other, word), f"{how}. Write them the same way, or list all in label_names=.")


def refuse_decimal_commas(words: Places) -> None:
    if all(COMMA_NUMBER.fullmatch(str(word)) for word in words):
        word, place = next(iter(words.items()))
        raise FormatError(
            f"{place}: the label {shown(word)} may be a number with a decimal comma. "
            'Pass label_type="float" if it is, or label_type="class".'
        )


def _spelling(word: str) -> str:
    """A label without what a slip of the hand changes."""
    letters = "".join(unicodedata.normalize("NFKC", word).split()).casefold()
    letters = letters if letters.isprintable() else "".join(filter(str.isprintable, letters))
    return letters.removesuffix(".") if letters[-2:-1].isalpha() else letters


def clash(labels: Places, pair: tuple[Label, Label], problem: str) -> FormatError:
    first, second = pair
    return FormatError(f"The labels {shown(first)} ({labels[first]}) and {shown(second)} ({labels[second]}) {problem}")
