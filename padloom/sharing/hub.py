"""Publishes an export to the Hugging Face Hub, in one commit."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError

from padloom.sharing.card import CARD, Card
from padloom.sharing.folder import Folder, export
from padloom.sharing.record import RECORD, Record

T = TypeVar("T")
WAITS = (1, 4, 16, 60)
"""Seconds between tries, if the Hub asks for a pause without saying how long."""


def publish(
    dataset: Any, repo_id: str, *, private: bool = True, license: str | None = None, token: str | None = None
) -> str:
    """Send what `export` writes to a dataset repository, and return its id.

    The version before stays whole until the one commit replaces it. Files that padloom didn't write are kept.

    Args:
        dataset: A split or a dict of splits from `padloom.load_dataset`, or the folder of an export.
        repo_id: Such as `"team/reviews"`. The repository is made if it does not exist.
        private: Unless this is `False`, a new repository is private and a public one is refused.
        license: For the card, such as `"cc-by-4.0"`.
        token: By default, that of `hf auth login`.
    """
    api = HfApi(token=token)
    with tempfile.TemporaryDirectory() as scratch:
        if not isinstance(dataset, str | os.PathLike):
            export(dataset, scratch)
            dataset = scratch
        folder = Folder.at(dataset)
        card = folder.card()
        if not folder.is_local or (record := folder.record(card.folder)) is None:
            raise FileNotFoundError(f"{dataset} is not a local export. Write one with padloom.export.")
        license, public = license or card.metadata.get("license"), private is False
        return _patiently(lambda: _commit(api, repo_id, public, folder, record, license))


def _commit(api: HfApi, repo_id: str, public: bool, folder: Folder, record: Record, license: str | None) -> str:
    repo_id = api.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True).repo_id
    info = api.dataset_info(repo_id)
    if not info.private and not public:
        raise ValueError(f"{repo_id} is public. To publish there for all to see, pass private=False (--public).")
    present = set(api.list_repo_files(repo_id, repo_type="dataset", revision=info.sha))

    def read(path: str) -> bytes | None:
        if path not in present:
            return None
        return Path(api.hf_hub_download(repo_id, path, repo_type="dataset", revision=info.sha)).read_bytes()

    card = Card.parse(read(CARD), repo_id)
    old = Record.loads(data).paths if (data := read(f"{card.folder}/{RECORD}")) else []
    operations: list[Any] = [
        *(CommitOperationAdd(path, f"{folder.root}/{path}") for path in record.paths),
        CommitOperationAdd(CARD, card.rewritten(record, repo_id, license)),
        *(CommitOperationDelete(path) for path in present.intersection(old).difference(record.paths)),
    ]
    # With its parent named, the commit fails if someone else has changed the card meanwhile.
    api.create_commit(
        repo_id, operations, commit_message="Publish with padloom", repo_type="dataset", parent_commit=info.sha
    )
    return repo_id


def _patiently(call: Callable[[], T]) -> T:
    for wait in WAITS:
        try:
            return call()
        except HfHubHTTPError as error:
            if error.response.status_code != 429:
                raise
            asked = error.response.headers.get("Retry-After", "")
            if asked.isdigit() and int(asked) > 5 * WAITS[-1]:
                raise
            time.sleep(int(asked) if asked.isdigit() else wait)
    return call()
