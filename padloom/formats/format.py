"""`Format`: all that the rest of padloom knows of a format."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pkgutil import resolve_name
from typing import Any, NamedTuple


class Length(NamedTuple):
    columns: list[str]
    """A row is as long as the longest of these."""
    unit: str


@dataclass(frozen=True)
class Format:
    """A loading script, its collator, and the roles of its columns. A role's column may be absent from a dataset.

    A class or function may be given as `"module:name"`, and is then imported on first use. A format whose collator
    depends on the options of a load overrides `collator_options`.

    Args:
        name: What `load_dataset` and the command line call it.
        builder: A `FileBuilder` subclass.
        collator: A `Collator` subclass, which takes the tokenizer first.
        text: The columns of text. Rows that agree in all are duplicates, and the first decides a row's split.
        ids: The column of token ids, one for each side of a pair, or `None` if the format has no tokens.
        labels: The column of labels, or several.
        source: The column that names each row's record, for a format that numbers a record's rows in `part`.
        lengths: Columns with the units of their lengths. The first that a dataset has gives a row's length, unless it
            has `ids` that are not listed.
        show: Draws one row of a batch for `inspect`, as `padloom.formats.showing.text` does.
        group: It takes the tokenizer, and gives a function from a row's text, or else from what its ids spell before
            the first target, to the bytes that decide its split in a hold-out. By default the whole text does.
        tasks: Its `padloom.Task`s. By default these are classes, several labels and regression.
        answers: For tasks that have none, it turns outputs into predictions, as `padloom.predicting.answers.Answers`
            does. With `None`, the format has no predictions.
        demo: The arguments that load a sample, if `padloom demo` is to run the format.
    """

    name: str
    builder: Any
    collator: Any
    _: KW_ONLY
    text: Sequence[str] = ()
    ids: str | Sequence[str] | None = "input_ids"
    labels: str | Sequence[str] | None = "label"
    source: str | None = None
    lengths: Mapping[str, str] = field(default_factory=lambda: {"input_ids": "tokens"})
    show: Any = "padloom.formats.showing:text"
    answers: Any = "padloom.predicting.answers:Answers"
    demo: Mapping[str, Any] | None = None
    tasks: Any = "padloom.tasks.classes:FOR_ROWS"
    group: Any = None

    def part(self, name: str) -> Any:
        """The `builder`, `collator`, `show`, `group`, `tasks` or `answers`, imported."""
        value = getattr(self, name)
        return resolve_name(value) if isinstance(value, str) else value

    def for_options(self, options: Mapping[str, Any]) -> "Format":
        """The format as it is for rows that were loaded with `options`, which may call for another collator."""
        return self

    def make_builder(self, config_name: str | None, **options: Any) -> Any:
        return self.part("builder")(config_name=config_name, format_name=self.name, **options)

    def takes_tokenizer(self, config_name: str | None) -> bool:
        """Whether a load makes token ids."""
        return "tokenizer" in self.part("builder").BUILDER_CONFIG_CLASS.option_names()

    def config_for(self, paths: Sequence[str]) -> str | None:
        """The config that the command line takes for these files or folders, unless one is named."""
        return None

    def for_training(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of the load of `padloom train`, from those that were given."""
        return dict(arguments)

    def collator_options(self, options: Mapping[str, Any], *, repeatable: bool = False) -> dict[str, Any]:
        """For rows that were loaded with `options`. A `repeatable` collator gives the same batches on every pass."""
        return {}

    def item_width(self, options: Mapping[str, Any]) -> int:
        """The places in a padded batch that each unit of a row's length takes."""
        return 1

    def columns(self, role: str, present: Collection[str] | None = None) -> list[str]:
        """Those that `"ids"` or `"labels"` names, if they are among those `present`."""
        names = [value] if isinstance(value := getattr(self, role), str) else value or []
        return [name for name in names if present is None or name in present]

    def length(self, columns: Collection[str]) -> Length | None:
        ids = self.columns("ids", columns)
        if not self.lengths.keys() >= set(ids):
            return Length(ids, "tokens")
        known = {**self.lengths, **{name: "characters" for name in self.text if name not in self.lengths}}
        return next((Length(ids if name in ids else [name], known[name]) for name in known if name in columns), None)

    def can_collate(self, columns: Collection[str]) -> bool:
        return self.collator is not None and self.columns("ids") == self.columns("ids", columns)
