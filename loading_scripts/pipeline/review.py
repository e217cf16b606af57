"""Judges what the counts of a load add up to, and makes its report."""

from collections.abc import Mapping

from loading_scripts.core.counts import TEXTS, Counts
from loading_scripts.core.report import Report, SplitReport, plain_option
from loading_scripts.files.errors import FormatError, listed
from loading_scripts.files.source import files_of
from loading_scripts.pipeline.steps import Pipeline

FEWEST_UNKNOWN = 5
"""Fewer may be an emoji or two in a file of one line."""


def review(pipeline: Pipeline, counts: Mapping[str, Counts]) -> list[str]:
    """Refuse what the counts show to be wrong, and return the notes. A stream's counts are those of its start."""
    hold_out, filled = pipeline.hold_out, [split for split, found in counts.items() if found.rows]
    if not filled:
        names = listed(file.name for file in pipeline.source.files)
        first = next((error for found in counts.values() for error in found.skipped), None)
        advice = (
            f"Every record was left out as bad. The first: {first}"
            if first
            else "Check that these are the right files."
        )
        raise FormatError(f"There are no rows in {names}. {advice}")
    if hold_out and (empty := [split for split in hold_out.splits if split not in filled]):
        raise FormatError(
            f"{hold_out.option} gives no record to {' or '.join(empty)}, as there are too few distinct records. "
            f"{pipeline.source.FOR_MORE_RECORDS}Raise that share, try another seed=, or name each split's files."
        )
    for split, found in counts.items():
        for kind, unknown in found.unknown_tokens.items():
            if (
                unknown >= FEWEST_UNKNOWN
                and (share := unknown / found.tokens[kind]) > pipeline.config.max_unknown_share
            ):
                files = listed((file.name for file in files_of(pipeline.splits[split])), 3)
                raise FormatError(
                    f"{share:.0%} of the tokens of {f'the {kind} in ' * (kind != TEXTS)}{files} are the unknown "
                    "token, so the tokenizer does not fit the text. Use one for this language, or delete a "
                    "SentencePiece model that was trained on other text. To load it as it is, pass "
                    "max_unknown_share=1."
                )
    return (pipeline.notes or []) + (hold_out.notes(counts, is_stratified=pipeline.config.stratify) if hold_out else [])


def report_of(pipeline: Pipeline, counts: Mapping[str, Counts], notes: list[str]) -> Report:
    """The counts under today's file names: the cache serves a file wherever it has moved."""
    splits = {
        split: SplitReport.of([file.name for file in files_of(shards)], counts.get(split, Counts()))
        for split, shards in pipeline.splits.items()
    }
    return Report(
        pipeline.name,
        plain_option(pipeline.config.options()),
        splits,
        pipeline.source.finder.left_out,
        notes,
        label_names=next((field.label_names for field in pipeline.fields if field.label_names), None),
        unused_columns=sorted({name for found in counts.values() for name in found.unused}),
    )
