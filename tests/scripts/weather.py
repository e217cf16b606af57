"""In the style of datasets 2: several configs, a config class of its own, and task templates."""

import csv
import os

import datasets
from datasets.tasks import TextClassification


class WeatherConfig(datasets.BuilderConfig):
    def __init__(self, offset=0, **kwargs):
        super().__init__(version=datasets.Version("1.1.0"), **kwargs)
        self.offset = offset


class Weather(datasets.GeneratorBasedBuilder):
    BUILDER_CONFIG_CLASS = WeatherConfig
    BUILDER_CONFIGS = (WeatherConfig(name="celsius"), WeatherConfig(name="kelvin", offset=273))
    DEFAULT_CONFIG_NAME = "celsius"

    def _info(self):
        return datasets.DatasetInfo(
            features=datasets.Features(
                {"degrees": datasets.Value("int32"), "sky": datasets.features.ClassLabel(names=["sun", "rain"])}
            ),
            supervised_keys=None,
            task_templates=[TextClassification(text_column="degrees", label_column="sky")],
        )

    def _split_generators(self, dl_manager):
        path = os.path.join(dl_manager.manual_dir, "days.csv")
        return [datasets.SplitGenerator(name=datasets.Split.TRAIN, gen_kwargs={"path": path})]

    def _generate_examples(self, path):
        with open(path, encoding="utf-8") as file:
            for key, (degrees, sky) in enumerate(csv.reader(file)):
                yield key, {"degrees": int(degrees) + self.config.offset, "sky": sky}
