"""In the style of datasets 3: `data_files`, shards for `num_proc`, and helper modules beside the script."""

import datasets
import metre

from .verses import words_of


class Poems(datasets.GeneratorBasedBuilder):
    def _info(self):
        words = datasets.Sequence({"word": datasets.Value("string"), "beats": datasets.Value("int8")})
        return datasets.DatasetInfo(features=datasets.Features({"words": words}))

    def _split_generators(self, dl_manager):
        files = dl_manager.download(self.config.data_files)
        return [datasets.SplitGenerator(name=split, gen_kwargs={"files": paths}) for split, paths in files.items()]

    def _generate_examples(self, files):
        for path in files:
            with open(path, encoding="utf-8") as file:
                for number, line in enumerate(file):
                    yield f"{path}:{number}", {"words": {"word": words_of(line), "beats": metre.beats(line)}}
