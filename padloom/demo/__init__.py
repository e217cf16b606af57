"""Small samples of each format, and small models that train on them."""

from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"
"""A folder for each format, and `tokenizer`, a small WordPiece tokenizer that needs no download."""
