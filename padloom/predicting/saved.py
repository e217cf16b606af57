"""Opens a saved model with its tokenizer and its recipe. No code in its folder runs."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from transformers import AutoConfig
from transformers.utils import cached_file

from loading_scripts.files.errors import FormatError, listed
from loading_scripts.tokens.checkpoints import output_names
from loading_scripts.tokens.tokenizers import as_saved, load_tokenizer
from padloom.extras import needs_extra
from padloom.formats.entries import CHAT, OWN
from padloom.formats.registry import format_named
from padloom.tasks.task import tasks_of
from padloom.training.heads import fit_embeddings
from padloom.training.kernels import with_fast_kernels
from padloom.training.recipe import ABOUT_FILES, RECIPE, Recipe

LAST_RESORT = ("encoding", "column_names", "label_from")
"""With these, a file that was saved in another way would still load, but wrongly."""
PROBLEMS = {"regression": "regression", "multi_label_classification": "several_labels"}


class SavedModel:
    def __init__(self, source: str, format: str | None = None) -> None:
        self.source = str(Path(source).expanduser()) if source.startswith("~") else source
        adapter = self._file("adapter_config.json") if not self._file("config.json") else None
        if not (adapter or self._file("config.json")):
            raise FileNotFoundError(f"There is no model at {source}. Name its folder, or its id on the Hub.")
        self.base: str | None = json.loads(adapter.read_bytes())["base_model_name_or_path"] if adapter else None
        """That of an adapter."""
        self.config = AutoConfig.from_pretrained(self.base or self.source, trust_remote_code=False)
        self.has_recipe = bool(path := self._file(RECIPE))
        self._follow(Recipe.read(path) if path else self._recipe_by_head(format))
        if format not in (None, self.recipe.format):
            self._follow(self._recipe_as(str(format)))
        self._is_settled = format is not None

    def _follow(self, recipe: Recipe) -> None:
        self.recipe, self.format = recipe, format_named(recipe.format)
        if not (tasks := [task for task in tasks_of(self.format) if task.name == recipe.task]):
            raise ValueError(f"{self.format.name} has no task {recipe.task!r}. Upgrade padloom.")
        self.task, self.names, self.problem = tasks[0], recipe.label_names, recipe.problem_type
        self.answers = self.task.answers or self.format.part("answers")

    def _recipe_as(self, format: str) -> Recipe:
        """For the same model and another format, which takes those of the options that it knows."""
        tasks = [task for task in tasks_of(format_named(format)) if task.model is self.task.model]
        if not tasks:
            raise ValueError(f"{self.source} has no head for {format}.")
        task = next((task for task in tasks if task.name == self.task.name), tasks[0])
        return replace(self.recipe, format=format, config=None, task=task.name)

    def _file(self, name: str) -> Path | None:
        try:
            return Path(found) if (found := cached_file(self.source, name)) else None
        except (OSError, ValueError):
            return None

    def _recipe_by_head(self, named: str | None) -> Recipe:
        config, heads = self.config, [] if self.base else self.config.architectures or []
        formats = (
            format for format in sorted(OWN, key=lambda own: own is not CHAT) if format is not CHAT or self._chats()
        )
        candidates = [format_named(named)] if named else formats
        pairs = [(format, task) for format in candidates for task in tasks_of(format) if task.serves(heads)]
        if not pairs:
            raise ValueError(
                f"{self.source} has no recipe, and no head that padloom knows ({listed(heads) or 'none'}). "
                "Train it with padloom train, or merge an adapter first."
            )
        names = output_names(config)
        problem = config.problem_type or ("regression" if len(names) == 1 else "single_label_classification")
        wanted = "classes" if getattr(config, "num_classes", None) else PROBLEMS.get(problem)
        format, task = next((pair for pair in pairs if pair[1].name == wanted), pairs[0])
        has_head = hasattr(task, "problem")
        return Recipe(
            format.name,
            "html" if format.name == "hbert" else None,
            task.name,
            {},
            [],
            names * has_head,
            problem if has_head else None,
        )

    def _chats(self) -> bool:
        return bool(self._file("tokenizer_config.json") and self.tokenizer.chat_template)

    @cached_property
    def tokenizer(self) -> Any:
        if self.config.model_type == "padloom-vectors":
            return None
        tokenizer = load_tokenizer(self.source)
        return as_saved(tokenizer, path) if self.has_recipe and (path := self._file("tokenizer.json")) else tokenizer

    @cached_property
    def model(self) -> Any:
        """On a CPU, half precision is slower and less exact."""
        device = PartialState().device
        options: dict[str, Any] = {"dtype": torch.float32 if device.type == "cpu" else "auto"}
        if self.base is None:
            model = self.task.model.from_pretrained(self.source, trust_remote_code=False, **options)
        else:
            model = self._with_adapter(self.base, options)
        return with_fast_kernels(model.to(device))

    def _with_adapter(self, name: str, options: dict[str, Any]) -> Any:
        with needs_extra("lora"):
            from peft import PeftModel
        head = {"id2label": dict(enumerate(self.names)), "problem_type": self.problem, "ignore_mismatched_sizes": True}
        base = self.task.load(name, self.tokenizer, **options, **(head if self.names else {}))
        fit_embeddings(base, self.tokenizer)
        base.config.update(self.recipe.model_config)
        if self._file("generation_config.json"):
            base.generation_config = type(base.generation_config).from_pretrained(self.source)
        return PeftModel.from_pretrained(base, self.source).merge_and_unload()

    def knows(self, option: str) -> bool:
        return option in self.format.part("builder").BUILDER_CONFIG_CLASS.option_names()

    def answering(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: options[name] for name in self.answers.OPTIONS if name in options}

    def in_either_format[T](self, load: Callable[[], T]) -> T:
        """If the records don't load, this model turns to its task's other format, and they are tried again."""
        try:
            return load()
        except ValueError as error:
            if self._is_settled or not (other := self.task.OTHER_FORMAT):
                raise
            self._follow(self._recipe_as(other))
            self._is_settled = True
            try:
                return load()
            except ValueError as second:
                raise type(error)(f"{error} As {other}: {second}") from None

    def load_with[T](
        self,
        load: Callable[[dict[str, Any]], T],
        data_files: Any,
        records: Any,
        given: dict[str, Any],
        *,
        with_labels: bool,
    ) -> T:
        """Call `load` with the arguments of the recipe, and then those `given`, less the options of the answers.

        New files may be saved in another way than the recipe says, so they are tried without that too.
        """
        if missing := [name for name in self.recipe.functions if name not in given]:
            raise ValueError(
                f"This model's data was loaded with a {missing[0]}, which cannot be saved with a model. Pass the same "
                f"function as {missing[0]}= in Python, or None if these records don't need it."
            )
        given = {name: value for name, value in given.items() if name not in self.answers.OPTIONS}
        options = {name: value for name, value in self.recipe.options.items() if with_labels or "label" not in name}
        options |= self.task.options(self.config) | ({} if with_labels else self.task.WITHOUT_LABELS)
        options = {name: value for name, value in options.items() if self.knows(name)}
        if self.format.takes_tokenizer(config := given.get("name", self.recipe.config)):
            options["tokenizer"] = self.tokenizer
        is_named = data_files is None or isinstance(data_files, Mapping)
        options |= {"name": config, "data_files": data_files if is_named else {"train": data_files}, "records": records}
        whole = {name: options.pop(name) for name in ABOUT_FILES if name in options and name not in given}
        safe = {name: value for name, value in whole.items() if name not in LAST_RESORT}
        readings, errors = [safe, {}, whole], []
        for about_files in (own for at, own in enumerate(readings) if own not in readings[:at]):
            try:
                return load(options | about_files | given)
            except FormatError as error:
                errors.append(error)
        if whole == safe:
            raise errors[0]
        raise FormatError(f"{errors[0]} With the recipe's {', '.join(whole)}: {errors[-1]}")
