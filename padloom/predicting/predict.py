"""`padloom.predict`: a saved model's answers for new records."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, DatasetInfo
from datasets.fingerprint import generate_random_fingerprint, get_temporary_cache_files_directory
from datasets.table import MemoryMappedTable
from datasets.utils import tqdm

from loading_scripts.core.counts import Counts
from loading_scripts.core.provenance import Build, Provenance, traced
from loading_scripts.core.report import warn_of_losses
from loading_scripts.fields.text import TokenField
from loading_scripts.files.digests import Watch
from loading_scripts.files.discovery import DataFiles, Pattern
from loading_scripts.pipeline.review import report_of, review
from loading_scripts.pipeline.steps import Pipeline
from padloom.predicting import writing
from padloom.predicting.answers import RECORD
from padloom.predicting.inputs import OwnColumns
from padloom.predicting.pages import page_texts
from padloom.predicting.running import answered
from padloom.predicting.saved import SavedModel
from padloom.predicting.spreadsheet import Predictions

CUT, PREFIX = "padloom cut", "model_"


def predict(
    model: Pattern,
    data_files: DataFiles | None = None,
    *,
    records: Any = None,
    output: Pattern | None = None,
    format: str | None = None,
    batch_size: int | None = None,
    **options: Any,
) -> Predictions:
    """One row for each record, in order: its own columns, and then `prediction` and `score`.

    If a text or an answer was cut, `truncated` says which. If the records have one of these names themselves, the new
    columns begin with `model_`. The rows lie in a temporary file, so memory stays flat.

    Args:
        model: A folder or a Hub id. Its recipe gives the format and the options. Without one, its head decides.
        data_files: A path, glob or folder, or a list of them.
        records: In place of files, as for `padloom.load_dataset`.
        output: A `.csv`, `.xlsx`, `.jsonl` or `.parquet` file to write too.
        format: Another format than the recipe's, or than the one that the head suggests.
        batch_size: The maximum number of rows in a batch. By default their tokens decide.
        **options: The format's options, in place of the recipe's. Also `probabilities=True` for a column for each
            class, `max_new_tokens` for generated text, `steps` for `vectors`, and `reference` for DPO's rewards.
    """
    saved, path = SavedModel(os.fspath(model), format), None if output is None else Path(output).expanduser()

    def opened(arguments: dict[str, Any]) -> tuple[Pipeline, OwnColumns, Watch]:
        pipeline = saved.format.make_builder(arguments.pop("name"), **arguments).pipeline
        pipeline.fields.insert(1, own := OwnColumns())
        if isinstance(main := pipeline.fields[0], TokenField) and "part" not in main.features:
            main.cut_column = CUT
        if path:
            writing.refuse_output(path, pipeline.source.files)
        watch = Watch(pipeline.source.files, quick=True)
        pipeline.survey(checks_records=True)
        return pipeline, own, watch

    pipeline, own, watch = saved.in_either_format(
        lambda: saved.load_with(opened, data_files, records, options, with_labels=False)
    )
    if path:
        writing.refuse_too_large(path, own.count, own.longest)
    descriptor, name = tempfile.mkstemp(".arrow", dir=get_temporary_cache_files_directory())
    with open(descriptor, "wb") as file, ExitStack() as stack:
        writer, is_cut = None, False
        for table in _tables(saved, pipeline, own, saved.answering(options), batch_size):
            writer = writer or stack.enter_context(pa.ipc.new_stream(file, table.schema))
            writer.write_table(table)
            is_cut = is_cut or bool(pc.any(table.columns[-1]).as_py())
    watch.refuse_changed()
    stored = MemoryMappedTable.from_file(name)
    found = Predictions(
        stored if is_cut else stored.remove_column(stored.num_columns - 1), fingerprint=generate_random_fingerprint()
    )
    if path:
        writing.write(found, path)
    return found


def _tables(
    saved: SavedModel, pipeline: Pipeline, own: OwnColumns, answering: dict[str, Any], batch_size: int | None
) -> Iterator[pa.Table]:
    """For each block of records, their columns and their answers. The last column says which were cut."""
    counts, features, waiting = defaultdict[str, Counts](Counts), pipeline.features, list[pa.Table]()
    provenance = Provenance((Build(report_of(pipeline, counts, []), saved.tokenizer),))
    format, collator, found = saved.format.for_options(pipeline.config.options()), None, None
    with tqdm(desc="Predicting", total=own.count, unit=" records", delay=1) as progress:
        for split, block in (item for shards in pipeline.splits.values() for item in pipeline.records(shards, counts)):
            made, columns = pipeline.encode(block, counts[split]), own.table(block)
            if made:
                review(pipeline, counts)
                table = pa.table({name: made.columns[name] for name in features}, features.arrow_schema)
                rows = traced(Dataset(table, DatasetInfo(features=features), fingerprint="block"), provenance)
                collator = collator or saved.task.collator(rows, saved.tokenizer, repeatable=True)
                answers = saved.answers(rows, format, saved.names, saved.problem, answering)
                advance = partial(_advance, progress, len(block) / len(rows))
                found = answered(answers, saved.model, collator, batch_size=batch_size, progress=advance)
                found = _for_records(found, rows.column_names, saved.names)
            if found is None:  # The types of the answers are not known yet.
                waiting.append(columns)
                continue
            yield from (_joined(earlier, found[:0]) for earlier in waiting)
            yield _joined(columns, found if made else found[:0])
            waiting.clear()
    review(pipeline, counts)
    warn_of_losses(Counts.total(map(vars, counts.values())), "predict")


def _advance(progress: Any, records_per_row: float, rows: int) -> None:
    progress.update(round(rows * records_per_row))


def _for_records(found: pa.Table, loaded: list[str], names: list[str]) -> pa.Table:
    """The record's number, what the model has added, and whether it was cut."""
    if "leaf_text" in found.column_names:
        return page_texts(found, names)
    marks = [found[name] for name in (CUT, "truncated") if name in found.column_names]
    added = [name for name in found.column_names if name not in (*loaded, "truncated")]
    is_cut = pa.array(np.any(marks, axis=0) if marks else np.zeros(len(found), bool))
    return found.select([RECORD, *added]).append_column("truncated", is_cut)


def _joined(columns: pa.Table, found: pa.Table) -> pa.Table:
    """A record that gave no row, such as an empty one, has no answer."""
    answers = found.drop_columns(RECORD).take(pc.index_in(np.arange(len(columns)), found[RECORD].combine_chunks()))
    prefix = ""
    while {prefix + name for name in answers.column_names} & set(columns.column_names):
        prefix += PREFIX
    return pa.table(
        [*columns.columns, *answers.columns], [*columns.column_names, *(prefix + n for n in answers.column_names)]
    )
