"""Finds the export in a folder, at a URL or on the Hub, and reads its files."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from huggingface_hub import HfFileSystem, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from loading_scripts.core.provenance import Build, Provenance
from loading_scripts.files.atomic import replacing
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.errors import FormatError, listed
from loading_scripts.files.given import HUB_ID
from loading_scripts.pipeline.cache_folder import cache_root
from padloom.sharing.blocks import Checked, block_digests, damaged
from padloom.sharing.card import CARD, card_of_export
from padloom.sharing.folder import Folder
from padloom.sharing.manifest import MANIFEST, TOKENIZER, Manifest


@dataclass
class Stored:
    """The current version of an export."""

    place: Folder
    version: str
    cache: Path
    download: dict[str, Any] | None = None
    """For a cached load from the Hub: the arguments of its client's download, which is faster than reading there."""

    @cached_property
    def manifest(self) -> Manifest:
        with suppress(FileNotFoundError, FormatError):
            return Manifest.loads((self._kept / MANIFEST).read_bytes(), MANIFEST)
        return Manifest.loads(self._keep(MANIFEST), self.file(MANIFEST).name)

    @cached_property
    def provenance(self) -> Provenance:
        names = [name for name in self.manifest.files if name.startswith(f"{TOKENIZER}/")]
        for name in names:
            is_kept = (self._kept / name).exists() and self._is_whole(name, (self._kept / name).read_bytes())
            if not is_kept and not self._is_whole(name, self._keep(name)):
                raise damaged(self.file(name).name)
        build = Build(self.manifest.load_report(), self._kept / TOKENIZER if names else None)
        return Provenance((build,), self.manifest.is_packed)

    def file(self, name: str) -> DataFile:
        return self.place.file(f"{self.version}/{name}")

    def tables(self, file: DataFile) -> Iterator[pa.Table]:
        """The rows of a shard. Format version 1 has only the checksums of Parquet's pages."""
        name = file.path.removeprefix(f"{self.place.root}/{self.version}/")
        with self._open(name) as stream:
            checked = Checked(stream, self.manifest.digests[name], file.name) if self.manifest.digests else stream
            try:
                parquet = pq.ParquetFile(checked, pre_buffer=False, page_checksum_verification=True)
                yield from map(parquet.read_row_group, range(parquet.num_row_groups))
            except (pa.ArrowException, OSError) as error:
                if type(error) is not OSError and not isinstance(error, pa.ArrowException):
                    raise  # The network's.
                raise damaged(file.name) from error

    @property
    def _kept(self) -> Path:
        """A copy of the small files outlives the next export to that place, and serves offline."""
        return self.cache / "padloom-exports" / xxhash.xxh3_64_hexdigest(os.fsencode(self.file("").name))

    def _keep(self, name: str) -> bytes:
        with self._open(name) as stream, replacing(self._kept / name) as draft:
            draft.write_bytes(data := stream.read())
        return data

    def _is_whole(self, name: str, data: bytes) -> bool:
        return not self.manifest.digests or block_digests(io.BytesIO(data)) == self.manifest.digests[name]

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        if self.download is None:
            with self.file(name).open(seekable=True) as stream:
                yield stream
        else:
            with open(hf_hub_download(filename=f"{self.version}/{name}", **self.download), "rb") as stream:
                yield stream


def find_export(
    source: str, config: str | None, options: Mapping[str, Any], *, streaming: bool, forced: bool
) -> Stored | None:
    """The export at `source`, or `None` if it is anything else."""
    download: dict[str, Any] | None = None
    if os.path.isdir(os.path.expanduser(source)) or "://" in source:
        token = {"hf": {"token": options["token"]}} if options.get("token") else {}
        place = Folder.at(source, token | (options.get("storage_options") or {}))
        card = place.read(CARD)
    elif HUB_ID.fullmatch(source):
        download = {"repo_id": source, "repo_type": "dataset", "token": options.get("token"), "force_download": forced}
        try:
            path = Path(hf_hub_download(filename=CARD, revision=options.get("revision"), **download))
        except (OSError, ValueError, EntryNotFoundError):
            return None  # `datasets` says what is wrong, or finds data that has no card.
        card, download["revision"] = path.read_bytes(), path.parent.name
        place = Folder(HfFileSystem(token=options.get("token")), f"datasets/{source}@{path.parent.name}")
    else:
        return None
    if (found := card_of_export(card)) is None:
        return None
    versions = found.versions
    if (config := config or found.default or (None if len(versions) > 1 else next(iter(versions)))) not in versions:
        raise ValueError(f"Name one of the configs of {place.file('').name}: {listed(versions, 100)}.")
    return Stored(place, versions[config], cache_root(options.get("cache_dir")), None if streaming else download)
