"""The configuration of the page models."""

from typing import Any, ClassVar

from transformers import AutoConfig, BertConfig, PreTrainedConfig


class HBertConfig(PreTrainedConfig):
    """The configuration of the page models.

    Args:
        text_config: That of the leaf encoder, which may be any BERT-like model. By default it is BERT base.
        num_node_layers: The transformer layers that encode a node on the way up, and as many on the way down.
        max_node_len: The widest node.
        node_dropout: For those layers, and before a classifier.
    """

    model_type = "padloom-hbert"
    sub_configs: ClassVar[dict[str, Any]] = {"text_config": AutoConfig}

    def __init__(
        self,
        text_config: Any = None,
        num_node_layers: int = 1,
        max_node_len: int = 10,
        node_dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        self.text_config = (
            AutoConfig.for_model(**text_config) if isinstance(text_config, dict) else text_config or BertConfig()
        )
        self.num_node_layers, self.max_node_len, self.node_dropout = num_node_layers, max_node_len, node_dropout
        super().__init__(**kwargs)
