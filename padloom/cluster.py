"""Builds an export on a Dask cluster. Workers read the files and write the Parquet; the client only sums up."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import pyarrow.parquet as pq
from datasets.utils import tqdm

from loading_scripts.core.arrays import batched
from loading_scripts.core.counts import Counts
from loading_scripts.core.report import Report
from loading_scripts.files.data_files import Shard
from loading_scripts.files.digests import Watch
from loading_scripts.files.discovery import Pattern
from loading_scripts.pipeline.review import report_of, review
from loading_scripts.pipeline.steps import Pipeline
from padloom.extras import needs_extra
from padloom.formats.format import Format
from padloom.formats.registry import format_named
from padloom.sharing.blocks import block_digests, digests_of
from padloom.sharing.card import DEFAULT
from padloom.sharing.files import files_in, parquet_writer, shard_name, write_rows, write_tokenizer
from padloom.sharing.folder import Folder
from padloom.sharing.manifest import DATA, TOKENIZER, Figures, Manifest

with needs_extra("dask"):
    from distributed import Client, as_completed

TALLY = "padloom"
"""The key under which a shard's footer holds its counts. With them there, a finished shard is one whole file."""
DRAFTS = ".drafts"


class ShardJob(NamedTuple):
    split: str
    name: str
    shards: list[Shard]


@dataclass
class BuildPlan:
    format: Format
    pipeline: Pipeline
    """After its survey."""
    watch: Watch
    tasks: list[ShardJob]
    folder: str
    """It follows from the files' versions, the options and the code, so a rerun finds its own shards and no others."""


def build(
    format_name: str,
    name: str | None = None,
    *,
    output: Pattern,
    scheduler: str,
    shard_bytes: int = 256 << 20,
    license: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    replace: bool = False,
    **options: Any,
) -> Report:
    """Write the export of `padloom.load_dataset(format_name, name, **options)` to `output`.

    Args:
        format_name: A format that is known here. The workers need its package too.
        name: Its config.
        output: A path or fsspec URL that the workers can write to. They must be able to read the files too.
        scheduler: The address of a Dask scheduler.
        shard_bytes: About how much of the input goes into one task, and so into one Parquet file.
        license: For the card.
        storage_options: For the URLs of the files and the output.
        replace: Go ahead although an earlier export in `output` has other splits, which are deleted with it.
        **options: `data_files`, `data_dir` and the format's options.
    """
    place = Folder.at(output, storage_options)
    format = format_named(format_name)
    pipeline = format.make_builder(name, storage_options=storage_options, **options).pipeline
    # The files are found here, as relative paths mean this machine's. A refusal should come before the work.
    place.card_to_replace(DEFAULT, pipeline.splits, replace)
    with Client(scheduler, set_as_default=False) as client:
        planning = client.submit(_plan, format, pipeline, shard_bytes, pure=False)
        plan: BuildPlan = planning.result()
        futures = client.map(_write, range(len(plan.tasks)), plan=planning, place=place, pure=False)
        for future in tqdm(as_completed(futures, loop=client.loop), "Writing shards", len(futures), delay=1):
            future.result()
        tallies = client.gather(futures)
    plan.watch.refuse_changed()
    return _finish(plan, tallies, place, license, replace)


def _plan(format: Format, pipeline: Pipeline, shard_bytes: int) -> BuildPlan:
    watch, tasks = Watch(pipeline.source.files), []
    key = pipeline.key({file: f"{shard_bytes} {file.path} {version}" for file, version in watch.versions.items()})
    pipeline.survey()
    for split, shards in pipeline.splits.items():
        parts = pipeline.divided(shards, shard_bytes)
        groups = batched(parts, lambda part: (part.end or part.file.size) - part.start, shard_bytes)
        tasks += [ShardJob(split, shard_name(split, number), group) for number, group in enumerate(groups)]
    return BuildPlan(format, pipeline, watch, tasks, f"{DATA}/{key[:16]}")


def _write(number: int, plan: BuildPlan, place: Folder) -> dict[str, Any]:
    """One shard, whole or not at all. One without rows is not kept."""
    task, features = plan.tasks[number], plan.pipeline.features
    path = f"{plan.folder}/{task.name}"
    place.fs.invalidate_cache()
    with suppress(FileNotFoundError), place.fs.open(f"{place.root}/{path}") as finished:
        tally = json.loads(pq.read_metadata(finished).metadata[TALLY.encode()])
        finished.seek(0)
        return tally | {"digests": block_digests(finished)}

    counts = defaultdict[str, Counts](Counts)
    with place.drafts(f"{plan.folder}/{DRAFTS}") as drafts:
        with parquet_writer(drafts / task.name, features) as writer:
            tables = (table for _, table in plan.pipeline.tables(task.shards, counts, task.split))
            figures = write_rows(tables, features, plan.format, writer)
            tally = {"figures": asdict(figures), "counts": vars(counts[task.split])}
            # The message of a skipped record holds its path, so only their number is stored.
            stored: dict[str, Any] = tally | {"counts": vars(counts[task.split]) | {"skipped": []}}
            writer.add_key_value_metadata({TALLY: json.dumps(stored)})
        tally["digests"] = digests_of(drafts / task.name)
        if figures.rows:
            place.take(drafts / task.name, path)
    return tally


def _finish(
    plan: BuildPlan, tallies: list[dict[str, Any]], place: Folder, license: str | None, replace: bool
) -> Report:
    figures: dict[str, Figures] = {}
    parts: dict[str, list[dict[str, Any]]] = {task.split: [] for task in plan.tasks}
    shards = {}
    for task, tally in zip(plan.tasks, tallies, strict=True):
        parts[task.split].append(tally["counts"])
        if tally["figures"]["rows"]:
            figures[task.split] = figures.get(task.split, Figures()) + Figures(**tally["figures"])
            shards[task.name] = tally["digests"]
    pipeline, counts = plan.pipeline, {split: Counts.total(found) for split, found in parts.items()}
    report = report_of(pipeline, counts, review(pipeline, counts))
    place.fs.invalidate_cache()
    version = f"{place.root}/{plan.folder}"
    if not set(shards) <= {posixpath.relpath(path, version) for path in place.fs.find(version)}:
        raise OSError(f"The workers' shards are not in {place.root}. Choose an output that all machines share.")
    manifest = Manifest.of(plan.format.for_options(report.options), report, pipeline.features, figures)
    with place.drafts(f"{plan.folder}/{DRAFTS}") as drafts:
        if pipeline.encoder:
            write_tokenizer(pipeline.encoder.tokenizer, drafts / TOKENIZER)
        own = files_in(drafts)
        manifest.folder, manifest.files = plan.folder, [*shards, *own]
        manifest.digests = shards | {name: digests_of(drafts / name) for name in own}
        for name in own:
            place.take(drafts / name, f"{plan.folder}/{name}")
    if place.is_local:  # A killed worker leaves its draft.
        place.fs.rm(f"{place.root}/{plan.folder}/{DRAFTS}", recursive=True)
    place.switch_to(manifest, license, replace)
    report.warn()
    return report
