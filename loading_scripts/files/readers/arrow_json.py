"""Arrow's JSON type, which `datasets` 5 gives to values of mixed shapes. Arrow hands them over as their text."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from loading_scripts.files.readers.json_values import parse_value

Parser = Callable[[Any], Any]


def json_parser(field: pa.Field) -> Parser | None:
    """What parses the JSON in one of the field's Python values, or `None` if it has none at any depth."""
    parse = _parser(field)
    return parse and (lambda value: None if value is None else parse(value))


def _parser(field: pa.Field) -> Parser | None:
    kind = field.type
    # A pyarrow that doesn't know the type leaves its name in the metadata.
    unknown = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    if getattr(kind, "extension_name", unknown) == "arrow.json":
        return parse_value
    inner = {kind.field(at).name: parse for at in range(kind.num_fields) if (parse := json_parser(kind.field(at)))}
    if not inner or pa.types.is_map(kind):
        return None
    if pa.types.is_struct(kind):  # Each object has the keys of all, so a null stands for a key that it lacked.
        return lambda value: {k: inner[k](v) if k in inner else v for k, v in value.items() if v is not None}
    (parse_item,) = inner.values()
    return lambda items: list(map(parse_item, items))
