"""Collators: rows in, padded tensors out. All are subclasses of `DataCollatorWithPadding`."""

from collators.base import Collator
from collators.causal import ArticleCollator, CausalCollator
from collators.hbert import HBertCollator
from collators.masked import MaskedCollator
from collators.ragged import Layout
from collators.sentence import SentenceCollator
from collators.sentiment import LeftToRightCollator, SentimentCollator
from collators.seq2seq import Seq2SeqCollator
from collators.tags import TagCollator
from collators.vectors import VectorCollator

__all__ = [
    "ArticleCollator",
    "CausalCollator",
    "Collator",
    "HBertCollator",
    "Layout",
    "LeftToRightCollator",
    "MaskedCollator",
    "SentenceCollator",
    "SentimentCollator",
    "Seq2SeqCollator",
    "TagCollator",
    "VectorCollator",
]
