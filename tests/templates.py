"""The chat templates that TRL's package ships, each with a small tokenizer that has its markers."""

import re
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

TEMPLATES = Path(find_spec("trl").origin).with_name("chat_templates")
NAMES = sorted(path.stem for path in TEMPLATES.glob("*.jinja"))
MARKER = re.compile(r"<[|｜][\w▁]+[|｜]?>|<\w+\|>|<\w+_of_\w+>|</assistant>|\[/?(?:INST|ARGS|THINK|[A-Z]+_[A-Z_]+)\]")


@cache
def byte_level(name):
    """One token for each byte, so that a row decodes to exactly its text."""
    backend = Tokenizer(
        models.BPE({byte: at for at, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, [])
    )
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    template = (TEMPLATES / f"{name}.jinja").read_text()
    backend.add_special_tokens([AddedToken(m, normalized=False) for m in sorted(set(MARKER.findall(template)))])
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=template)


def targets(row, tokenizer):
    """The text of each run of targets."""
    assert all(label in (-100, token) for token, label in zip(row["input_ids"], row["labels"], strict=True))
    return [tokenizer.decode(list(run)) for is_target, run in groupby(row["labels"], (-100).__ne__) if is_target]
