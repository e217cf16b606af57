"""Collators: rows in, padded tensors out. All are subclasses of `DataCollatorWithPadding`."""

from collators.articles import ArticleCollator
from collators.base import Collator
from collators.hbert import HBertCollator
from collators.ragged import Layout
from collators.sentence import SentenceCollator
from collators.sentiment import LeftToRightCollator, SentimentCollator
from collators.vectors import VectorCollator

__all__ = [
    "ArticleCollator",
    "Collator",
    "HBertCollator",
    "Layout",
    "LeftToRightCollator",
    "SentenceCollator",
    "SentimentCollator",
    "VectorCollator",
]
