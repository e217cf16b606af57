"""Models for pages, lanes and vectors. Importing this registers them with the Auto classes of `transformers`."""

from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForPreTraining,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)

from padloom.models.config import HBertConfig
from padloom.models.heads import HBertForLeafClassification, HBertForPageClassification, HBertForPreTraining
from padloom.models.layered import HBertModel
from padloom.models.stateful import StatefulConfig, StatefulForSequenceClassification, StatefulModel
from padloom.models.vectors import VectorConfig, VectorModel

__all__ = [
    "HBertConfig",
    "HBertForLeafClassification",
    "HBertForPageClassification",
    "HBertForPreTraining",
    "HBertModel",
    "StatefulConfig",
    "StatefulForSequenceClassification",
    "StatefulModel",
    "VectorConfig",
    "VectorModel",
]

AutoConfig.register(HBertConfig.model_type, HBertConfig, exist_ok=True)
AutoModel.register(HBertConfig, HBertModel, exist_ok=True)
AutoModelForPreTraining.register(HBertConfig, HBertForPreTraining, exist_ok=True)
AutoModelForSequenceClassification.register(HBertConfig, HBertForPageClassification, exist_ok=True)
AutoModelForTokenClassification.register(HBertConfig, HBertForLeafClassification, exist_ok=True)
AutoConfig.register(StatefulConfig.model_type, StatefulConfig, exist_ok=True)
AutoModelForCausalLM.register(StatefulConfig, StatefulModel, exist_ok=True)
AutoModelForSequenceClassification.register(StatefulConfig, StatefulForSequenceClassification, exist_ok=True)
AutoConfig.register(VectorConfig.model_type, VectorConfig, exist_ok=True)
AutoModel.register(VectorConfig, VectorModel, exist_ok=True)
