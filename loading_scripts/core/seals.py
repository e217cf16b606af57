"""JSON that carries a digest of itself, so that a change to it shows."""

import json
from typing import Any

import xxhash


def sealed(content: dict[str, Any], indent: int | None = None) -> bytes:
    return json.dumps(content | {"seal": _digest(content)}, indent=indent).encode()


def unsealed(data: bytes) -> dict[str, Any]:
    """Raises `ValueError` unless `data` holds what was sealed."""
    content = json.loads(data)
    if not isinstance(content, dict) or content.pop("seal", None) != _digest(content):
        raise ValueError("The checksum does not match the contents.")
    return content


def _digest(content: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(content).encode())
