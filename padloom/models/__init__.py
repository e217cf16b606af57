"""Models for the layered pages of `hbert`. Importing this registers them with the Auto classes of `transformers`."""

from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForPreTraining,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)

from padloom.models.config import HBertConfig
from padloom.models.heads import HBertForLeafClassification, HBertForPageClassification, HBertForPreTraining
from padloom.models.layered import HBertModel

__all__ = [
    "HBertConfig",
    "HBertForLeafClassification",
    "HBertForPageClassification",
    "HBertForPreTraining",
    "HBertModel",
]

AutoConfig.register(HBertConfig.model_type, HBertConfig, exist_ok=True)
AutoModel.register(HBertConfig, HBertModel, exist_ok=True)
AutoModelForPreTraining.register(HBertConfig, HBertForPreTraining, exist_ok=True)
AutoModelForSequenceClassification.register(HBertConfig, HBertForPageClassification, exist_ok=True)
AutoModelForTokenClassification.register(HBertConfig, HBertForLeafClassification, exist_ok=True)
