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
        layout: Whether the model reads the columns of `layout=True`, which it then needs.
        light: The model has only that pass. A leaf's text is the mean of its tokens' embeddings, which stay frozen.
        layout_size: The width of that pass.
        rare_classes: By name, the classes that only a few leaves of a row have, and how many. Leaves compete for them.
    """

    model_type = "padloom-hbert"
    sub_configs: ClassVar[dict[str, Any]] = {"text_config": AutoConfig}

    def __init__(
        self,
        text_config: Any = None,
        num_node_layers: int = 1,
        max_node_len: int = 10,
        node_dropout: float = 0.1,
        layout: bool = False,
        light: bool = False,
        layout_size: int = 64,
        rare_classes: dict[str, int] | None = None,
        **kwargs: Any,
    ) -> None:
        self.text_config = (
            AutoConfig.for_model(**text_config) if isinstance(text_config, dict) else text_config or BertConfig()
        )
        self.num_node_layers, self.max_node_len, self.node_dropout = num_node_layers, max_node_len, node_dropout
        self.layout, self.light, self.layout_size = layout or light, light, layout_size
        self.rare_classes = rare_classes or {}
        super().__init__(**kwargs)

    @property
    def state_size(self) -> int:
        return self.layout_size if self.light else self.text_config.hidden_size
