"""Makes a stream's rows from whole Arrow tables. Left alone, `datasets` cuts out and converts each row by itself.

A `DataLoader` asks a stream for one row at a time, so the rows are plain dicts, as the stock ones are. Their order and
the stream's state are the stock ones too.
"""

from collections.abc import Iterator
from typing import Any

from datasets import IterableDataset
from datasets.formatting import PythonFormatter
from datasets.iterable_dataset import FormattedExamplesIterable, RebatchedArrowExamplesIterable

from loading_scripts.core.collector import collector_paused
from padloom.private_api import steps_of

ROWS_AT_ONCE, BYTES_AT_ONCE = 256, 1 << 18
GIVEN = "num_chunks_since_previous_state"
"""In the state of a step whose batches are single rows: how many it has given since `previous_state`."""


class ByTables(IterableDataset):
    def _prepare_ex_iterable_for_iteration(self, *args: Any, **kwargs: Any) -> Any:
        return _by_tables(super()._prepare_ex_iterable_for_iteration(*args, **kwargs))


def _by_tables(last: Any) -> Any:
    for step in steps_of(last):
        if type(step) is FormattedExamplesIterable:
            step.__class__ = _Formatted
    return last


class _Formatted(FormattedExamplesIterable):
    def shard_data_sources(self, *args: Any, **kwargs: Any) -> Any:
        return _by_tables(super().shard_data_sources(*args, **kwargs))

    def __iter__(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        cutter = self.ex_iterable
        cuts_rows = type(cutter) is RebatchedArrowExamplesIterable and cutter.batch_size == 1
        is_plain = not self.formatting and self.features and not any(self.features._column_requires_decoding.values())
        return self._rows(cutter) if cuts_rows and is_plain and cutter.ex_iterable.iter_arrow else super().__iter__()

    def _rows(self, cutter: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
        source, state, formatter = cutter.ex_iterable, cutter._state_dict or {}, PythonFormatter()
        if state.get("previous_state"):
            source.load_state_dict(state["previous_state"])
        before, skipped = state and source.state_dict(), state.get(GIVEN, 0)
        for key, table in FormattedExamplesIterable(source, None, self.features, {})._iter_arrow():
            size = min(BYTES_AT_ONCE * len(table) // (table.nbytes + 1) + 1, ROWS_AT_ONCE)
            for start in range(skipped, len(table), size):
                with collector_paused():
                    columns = formatter.format_batch(table.slice(start, size))
                for given, values in enumerate(zip(*columns.values(), strict=True), start + 1):
                    if state:
                        state["previous_state"], state[GIVEN] = before, given
                    yield key, dict(zip(columns, values, strict=True))
            before, skipped = state and source.state_dict(), max(skipped - len(table), 0)
