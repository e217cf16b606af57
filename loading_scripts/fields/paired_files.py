"""The base of formats whose records may lie in two files, one line of each for a record."""

from functools import cached_property

from loading_scripts.fields.records import RecordBuilder
from loading_scripts.files.data_files import DataFile, Shard


class PairedFiles(RecordBuilder):
    """A split's files include the partners, so that they count in the cache key and the report."""

    @cached_property
    def partners(self) -> dict[DataFile, DataFile]:
        """Each file's second one. Finding the files fills this."""
        return {}

    def with_partners(self, found: dict[str, list[DataFile]]) -> dict[str, list[DataFile]]:
        return {
            split: files + [self.partners[file] for file in files if file in self.partners]
            for split, files in found.items()
        }

    def shards(self, split: str) -> list[Shard]:
        files, seconds = self.files[split], set(self.partners.values())
        return [
            Shard(file, split, partner=Shard(self.partners[file]) if file in self.partners else None)
            for file in files
            if file not in seconds
        ]

    def key_contents(self) -> dict[str, object]:
        return super().key_contents() | {"pairs": [file in self.partners for file in self.all_files]}

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        return [shard] if shard.partner else super().divide(shard, step)
