"""`qa`: questions whose answers are parts of their contexts, as in SQuAD. See docs/qa.md."""

from dataclasses import dataclass, replace

from loading_scripts.annotations.placing import PlacingConfig
from loading_scripts.annotations.questions import QuestionField
from loading_scripts.annotations.squad import NESTS, QuestionReader
from loading_scripts.core.config import option
from loading_scripts.core.options import AUTO
from loading_scripts.fields.field import Field
from loading_scripts.fields.sources import SourceField
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.readers import Reader, ReaderOptions
from loading_scripts.files.source import Source
from loading_scripts.pipeline.builder import RecordBuilder


@dataclass
class QAConfig(PlacingConfig):
    """Options of the `qa` format."""

    KEY_OPTION, AUTO_LENGTH = "context_key", 384

    max_length: int | str = option(
        AUTO, "Longest row, in tokens: by default the tokenizer's limit, and 384 at most. A longer context is split."
    )
    question_key: str = option("question", "The column of the question.")
    context_key: str = option("context", "The column of the text that holds its answer.")
    answers_key: str | None = option(
        "answers", "The column of the answers: by default also `answer` or `answer_text`. With `None`, none are loaded."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.context_key, str) or not isinstance(self.question_key, str):
            raise ValueError("question_key and context_key must each name one column.")

    @property
    def reader_options(self) -> ReaderOptions:
        return replace(super().reader_options, other_keys=NESTS, usual_field="data")


class QuestionFiles(Source):
    def reader(self, file: DataFile, keys: list[str]) -> Reader:
        return QuestionReader(super().reader(file, keys))


class QA(RecordBuilder):
    """SQuAD's nested JSON, or records with a `question`, a `context` and `answers`."""

    BUILDER_CONFIG_CLASS = QAConfig
    SOURCE = QuestionFiles
    BATCH_KEYS = ("input_ids", "token_type_ids", "attention_mask")

    def make_fields(self) -> list[Field]:
        return [QuestionField(self.config, self.needed_encoder()), SourceField(self.source)]
