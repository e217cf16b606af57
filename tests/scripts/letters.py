"""Unpacks an archive that lies beside the script."""

from pathlib import Path

import datasets

_ARCHIVE = "data/letters.zip"


class Letters(datasets.GeneratorBasedBuilder):
    VERSION = datasets.Version("2.0.0")

    def _info(self):
        return datasets.DatasetInfo(features=datasets.Features({"text": datasets.Value("string")}))

    def _split_generators(self, dl_manager):
        folder = dl_manager.download_and_extract(_ARCHIVE)
        return [
            datasets.SplitGenerator(name=split, gen_kwargs={"folder": folder, "name": f"{split}.txt"})
            for split in (datasets.Split.TRAIN, datasets.Split.TEST)
        ]

    def _generate_examples(self, folder, name):
        with (Path(folder) / name).open(encoding="utf-8") as file:
            for key, line in enumerate(file):
                yield key, {"text": line.strip()}
