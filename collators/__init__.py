"""Collators: rows in, padded tensors out. All are subclasses of `DataCollatorWithPadding`."""

from collators.articles import ArticleCollator
from collators.hbert import HBertCollator
from collators.sentence import SentenceCollator
from collators.sentiment import LeftToRightCollator, SentimentCollator
from collators.vectors import VectorCollator

__all__ = [
    "ArticleCollator",
    "HBertCollator",
    "LeftToRightCollator",
    "SentenceCollator",
    "SentimentCollator",
    "VectorCollator",
]
