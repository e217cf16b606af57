"""Collators: rows in, padded tensors out. One per format, all subclasses of `DataCollatorWithPadding`."""

from collators.hbert import HBertCollator
from collators.sentence import SentenceCollator

__all__ = ["HBertCollator", "SentenceCollator"]
