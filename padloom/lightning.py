"""A Lightning data module for any format."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils.data import DataLoader

from padloom import private_api
from padloom.batching.lanes import Lanes
from padloom.batching.loaders import EpochLoader, make_loaders
from padloom.extras import needs_extra
from padloom.loading import format_at, load_dataset

with needs_extra("lightning"):
    from lightning.pytorch import LightningDataModule


class DataModule(LightningDataModule):
    """Loads a format, and serves its splits as `padloom.make_loaders` does. `predict` reads `test`.

    Args:
        path: A format's name, or anything else that `padloom.load_dataset` takes, such as an export.
        name: The config, such as `html` for `hbert`.
        data_dir: A folder whose file names give the splits.
        data_files: A path or glob, a list of them, or a dict of those by split.
        tokenizer: Makes the ids or, for rows that have them already, tells the collator about them.
        options: The format's options, and `records`, `cache_dir`, `num_proc` or `streaming`.
        batch_size: Rows in a training batch, per process.
        eval_batch_size: The same for other splits; by default `batch_size`.
        num_workers: Loader processes.
        shuffle: Whether the training rows are shuffled.
        group_by_length: Put training rows of similar length into a batch.
        seed: Fixes the order of each epoch.
        lanes: Serve the rows as `padloom.Lanes` with these options, such as `{"seq_length": 256}`.
        model: For packed rows: the `transformers` model to be trained, which must keep their examples apart.
    """

    def __init__(
        self,
        path: str,
        name: str | None = None,
        data_dir: Any = None,
        data_files: Any = None,
        tokenizer: Any = None,
        options: dict[str, Any] | None = None,
        batch_size: int = 16,
        eval_batch_size: int | None = None,
        num_workers: int = 0,
        shuffle: bool = True,
        group_by_length: bool = False,
        seed: int = 0,
        lanes: dict[str, Any] | None = None,
        model: Any = None,
    ) -> None:
        super().__init__()
        self.loading = {"path": path, "name": name, "data_dir": data_dir, "data_files": data_files} | (options or {})
        self.batch_size, self.eval_batch_size, self.tokenizer, self.lanes = batch_size, eval_batch_size, None, lanes
        self.batching: dict[str, Any] = {"num_workers": num_workers, "group_by_length": group_by_length, "model": model}
        self.order: dict[str, Any] = {"shuffle": shuffle, "seed": seed}
        format = format_at(
            path, has_files=any(self.loading.get(key) is not None for key in ("data_dir", "data_files", "records"))
        )
        if tokenizer is not None and format and format.takes_tokenizer(name):
            self.loading["tokenizer"] = tokenizer
        else:
            self.tokenizer = tokenizer
        self.dataset: Any = None
        """The splits, once `setup` has run."""
        self._saved_in_mid_epoch = False

    def prepare_data(self) -> None:
        """Build the cache, once on each machine."""
        if not self.loading.get("streaming"):
            load_dataset(**self.loading)

    def setup(self, stage: str | None = None) -> None:
        if self.dataset is None:
            self.loading.pop("download_mode", None)  # `prepare_data` has rebuilt it already.
            self.dataset = load_dataset(**self.loading)

    def state_dict(self) -> dict[str, Any]:
        return {"mid_epoch": self.trainer is not None and not _epoch_ended(self.trainer)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._saved_in_mid_epoch = state_dict["mid_epoch"]

    def train_dataloader(self) -> DataLoader:
        loader = self._loader("train")
        if self.trainer is not None:
            loader.__class__, loader.trainer = _FitLoader, self.trainer
            if self.trainer.fit_loop.is_resuming:
                _settle_epoch(self.trainer.fit_loop, self._saved_in_mid_epoch)
        return loader

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self._loader("validation") if "validation" in self.dataset else []

    def test_dataloader(self) -> DataLoader:
        return self._loader("test")

    def predict_dataloader(self) -> DataLoader:
        return self._loader("test")

    def _loader(self, name: str) -> Any:
        if name not in self.dataset:
            raise ValueError(f"The data has no {name} split, only {', '.join(self.dataset)}.")
        split, size = self.dataset[name], (name != "train" and self.eval_batch_size) or self.batch_size
        if self.lanes is not None:
            order = self.order if name == "train" else {"shuffle": False, "world_size": 1}
            split = Lanes(split, size, tokenizer=self.tokenizer, **order | self.lanes)
        return make_loaders({name: split}, size, tokenizer=self.tokenizer, **self.batching, **self.order)[name]


def _epoch_ended(trainer: Any) -> bool:
    progress = trainer.fit_loop.epoch_loop.batch_progress
    return progress.is_last_batch or progress.current.processed >= trainer.num_training_batches


def _settle_epoch(loop: Any, mid_epoch: bool) -> None:
    """Make a resumed fit loop go on where the batches stopped.

    Lightning counts an epoch that `max_steps` or `max_time` cut short as done, and skips the rest of it. And a run
    with `max_steps` enters an epoch that did end once more, which uses up the next one.
    """
    epochs = loop.epoch_progress
    if epochs.current.processed < epochs.current.started or not epochs.current.started:
        return
    if mid_epoch:
        for count in (epochs.current, epochs.total):
            count.processed = count.completed = count.started - 1
    private_api.set_restarting(loop, mid_epoch)


class _FitLoader(EpochLoader):
    """Lightning starts passes that it does not use and reads ahead, so its own counts say where the loader is."""

    trainer: Any
    _running_epoch = 0
    _saved: Mapping[str, int] | None = None

    def state_dict(self) -> dict[str, int]:
        done, ended = self.trainer.fit_loop.epoch_loop.batch_progress.current.processed, _epoch_ended(self.trainer)
        return super().state_dict() | {"epoch": self._running_epoch + ended, "batches_done": 0 if ended else done}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self._saved = state

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if self._saved and self.trainer.fit_loop.restarting:
            super().load_state_dict(self._saved)
        else:
            self.epoch, self.batches_done = self.trainer.fit_loop.epoch_progress.current.processed, 0
        self._running_epoch = self.epoch
        yield from super().__iter__()
