"""`padloom demo`, and the small samples that it and the docs use."""

from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"
"""A folder for each format, and `tokenizer`, a small WordPiece tokenizer that needs no download."""
