"""Small samples of each format, and small models that train on them."""

from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"
"""A folder for each format, and `tokenizer`, a small WordPiece tokenizer that needs no download."""

GAIN = 30
"""Trainer's default learning rate is for fine-tuning. This lets a fresh model learn in a few steps of it."""
