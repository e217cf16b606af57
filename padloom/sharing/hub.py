"""Publishes an export to the Hugging Face Hub: its files first, and last the card that makes them current."""

import os
import posixpath
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import parse_ratelimit_headers

from loading_scripts.files.errors import listed
from loading_scripts.tokens.tokenizers import TokenizerSpec
from padloom.sharing.blocks import damaged, digests_of
from padloom.sharing.card import CARD, Card
from padloom.sharing.folder import Folder, export
from padloom.sharing.licences import check_licence
from padloom.sharing.manifest import DATA, MANIFEST, Manifest
from padloom.sharing.merging import as_sent, merged

WAITS = (1, 4, 16, 60)
"""Seconds between tries, if the Hub doesn't say how long to wait."""
LONGEST_WAIT = 301
"""The Hub counts requests in windows of 300 seconds."""
FILES_PER_COMMIT = 50
FILES_PER_FOLDER = 10_000
SENT_CARD = f"{DATA}/sent-card.md"
"""The user's part of the local card as it was last published, which tells who has changed what since."""
DATA_FILE = re.compile(
    r"(?!(.*/)?(\.|__|dataset_infos?\.json|config\.json))"
    r"(.*\.(csv|tsv|jsonl?|ndjson|parquet|arrow|zip|tar)|.*(data/|train|test|valid).*\.txt)(\.(gz|zst|bz2|xz))?",
    re.IGNORECASE,
)


def publish(
    dataset: Any,
    repo_id: str,
    *,
    private: bool = True,
    license: str | None = None,
    tokenizer: TokenizerSpec | None = None,
    token: str | None = None,
    replace: bool = False,
) -> str:
    """Send what `export` writes to a dataset repository, and return its id.

    The version before stays whole until the last commit replaces it. Files that padloom didn't write are kept.

    Args:
        dataset: Any split or dict of splits, or the folder of an export.
        repo_id: Such as `"team/reviews"`. The repository is made if it does not exist.
        private: Unless this is `False`, a new repository is private and a public one is refused.
        license: One of the Hub's licence ids, such as `"cc-by-4.0"`.
        tokenizer: The one that made the ids, where padloom cannot know it.
        token: By default, that of `hf auth login`.
        replace: Go ahead although the repository has other splits, which go, or data files, which no longer load.
    """
    if license:
        check_licence(license)
    with tempfile.TemporaryDirectory() as scratch:
        if not isinstance(dataset, str | os.PathLike):
            export(dataset, scratch, tokenizer=tokenizer)
            dataset = scratch
        elif tokenizer is not None:
            raise ValueError(
                "An export is published with the tokenizer that it already has. Pass tokenizer= to padloom.export."
            )
        folder = Folder.at(dataset)
        if not folder.is_local or not (card := folder.card()).versions:
            raise FileNotFoundError(f"{dataset} is not a local export. Write one with padloom.export.")
        if not license and card.metadata.get("license"):
            check_licence(card.metadata["license"])
        manifests = {name: folder.manifest(version) for name, version in card.versions.items()}
        for manifest in manifests.values():
            _check_files(folder, manifest)
        upload = Upload(HfApi(token=token), repo_id, private is False, replace, license, folder, card, manifests)
        return upload.run()


def _check_files(folder: Folder, manifest: Manifest) -> None:
    if max(Counter(map(posixpath.dirname, manifest.paths)).values()) > FILES_PER_FOLDER:
        raise ValueError(
            f"The Hub takes {FILES_PER_FOLDER:,} files in a folder, and this export has more. Export it again."
        )
    for name, digests in manifest.digests.items():
        if digests_of(Path(folder.root, manifest.folder, name)) != digests:
            raise damaged(folder.file(f"{manifest.folder}/{name}").name)


@dataclass
class Upload:
    api: HfApi
    repo_id: str
    public: bool
    replace: bool
    license: str | None
    folder: Folder
    card: Card
    manifests: dict[str, Manifest]

    def run(self) -> str:
        create = partial(
            self.api.create_repo, self.repo_id, repo_type="dataset", private=not self.public, exist_ok=True
        )
        self.repo_id = _patiently(create).repo_id
        paths = list(dict.fromkeys(path for manifest in self.manifests.values() for path in manifest.paths))
        *earlier, last = (paths[start : start + FILES_PER_COMMIT] for start in range(0, len(paths), FILES_PER_COMMIT))
        if earlier:
            _patiently(self._switch)  # A refusal should come before the work.
        for group in earlier:
            _patiently(partial(self._commit, group, "Add files of the next version"))
        _patiently(lambda: self._commit(last, "Publish with padloom", *self._switch()))
        return self.repo_id

    def _commit(self, paths: list[str], message: str, more: Any = (), parent: str | None = None) -> None:
        operations = [*(CommitOperationAdd(path, f"{self.folder.root}/{path}") for path in paths), *more]
        self.api.create_commit(
            self.repo_id, operations, commit_message=message, repo_type="dataset", parent_commit=parent
        )

    def _switch(self) -> tuple[list[Any], str | None]:
        """What makes the new version current, and the commit that it builds on. It fails if that is not the last."""
        info = self.api.dataset_info(self.repo_id)
        if not info.private and not self.public:
            raise ValueError(
                f"{self.repo_id} is public. To publish there for all to see, pass private=False (--public)."
            )
        present = set(self.api.list_repo_files(self.repo_id, repo_type="dataset", revision=info.sha))

        def read(path: str) -> bytes | None:
            if path not in present:
                return None
            return Path(
                self.api.hf_hub_download(self.repo_id, path, repo_type="dataset", revision=info.sha)
            ).read_bytes()

        theirs, sent = (Card.parse(read(path), self.repo_id) for path in (CARD, SENT_CARD))
        if not self.replace:
            for config in theirs.versions:
                splits = self.manifests[config].splits if config in self.manifests else ()
                theirs.refuse_losing_splits(config, splits, self.repo_id)
            if not theirs.versions and (hidden := sorted(filter(DATA_FILE.fullmatch, present))):
                raise ValueError(
                    f"{self.repo_id} has data files, {listed(hidden, 3)}, which padloom's dataset card would hide from "
                    "load_dataset. Choose another repository, or pass replace=True (--replace)."
                )
        card = merged(sent, self.card, theirs, ["license"] if self.license else [])
        operations: list[Any] = [
            CommitOperationAdd(SENT_CARD, as_sent(sent, self.card).dumps()),
            CommitOperationAdd(CARD, card.rewritten(self.manifests, self.card.default, self.repo_id, self.license)),
        ]
        for version in sorted(set(theirs.versions.values()) - set(self.card.versions.values())):
            if not (data := read(f"{version}/{MANIFEST}")):
                continue
            old = present.intersection(Manifest.loads(data, f"{self.repo_id}/{version}/{MANIFEST}").paths)
            only_ours = old == {path for path in present if path.startswith(f"{version}/")}
            gone = [f"{version}/"] if only_ours and len(old) > FILES_PER_COMMIT - 2 else sorted(old)
            operations += map(CommitOperationDelete, gone)
        return operations, info.sha


def _patiently[T](call: Callable[[], T]) -> T:
    """A commit that failed may have landed, so each try looks afresh."""
    for usual in WAITS:
        try:
            return call()
        except Exception as error:
            if (wait := _wait_after(error, usual)) is None or wait > LONGEST_WAIT:
                raise
            time.sleep(wait)
    return call()


def _wait_after(error: BaseException, usual: int) -> int | None:
    """Seconds, after a 429, a 5xx, another's commit or a lost connection. A failed upload has such a cause."""
    if isinstance(error, HfHubHTTPError):
        status, headers = error.response.status_code, error.response.headers
        if status == 429 and (limit := parse_ratelimit_headers(headers)):
            return limit.reset_in_seconds + 1
        asked = headers.get("Retry-After", "")
        return None if status not in (412, 429) and status < 500 else int(asked) if asked.isdigit() else usual
    # The client's releases use different HTTP libraries, which share this name.
    if isinstance(error, ConnectionError | TimeoutError) or "TransportError" in {
        k.__name__ for k in type(error).__mro__
    }:
        return usual
    return _wait_after(error.__cause__, usual) if error.__cause__ else None
