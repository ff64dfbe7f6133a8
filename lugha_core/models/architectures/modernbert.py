"""ModernBERT: rotary positions, gated feed-forward layers, pre-normalization and sliding-window attention."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lugha_core.models.architectures.base import ArchitectureSpec, BlockAdapter, Model, ModelSize


class ModernBertSpec(ArchitectureSpec):
    """It keeps the stock attention kernel, which handles the rows of padding that a sliding window masks entirely."""

    default_objective = "mlm"
    supports_warm_start = supports_linear_init = True
    model_card_note = "In transformers 4, tokenize with `return_token_type_ids=False`: its ModernBERT rejects them."

    def build_config(self, size: ModelSize, tokenizer: Any, sequence_length: int, **overrides: Any) -> Any:
        # The constructor warns about its default ids, which are outside a small vocabulary.
        token_ids = {"cls_token_id": tokenizer.cls_token_id, "sep_token_id": tokenizer.sep_token_id}
        config = super().build_config(size, tokenizer, sequence_length, **token_ids, **overrides)
        # Three matrices of this width have about as many parameters as BERT's two.
        config.intermediate_size = 32 * round(size.hidden_size / 12)
        config.attention_bias = True  # The warm start sets it.
        config.classifier_pooling = "mean"
        return config

    def attach_adapters(self, model: Model, adapt: BlockAdapter) -> None:
        for index, layer in enumerate(self.get_layers(model)):
            layer.forward = partial(_run_layer, layer, index, adapt)

    def register_position_selector(self, model: Model, select: Callable[[Any], Any]) -> None:
        layer = self.get_layers(model)[-1]
        layer.select_positions, layer.forward = select, partial(_run_layer, layer, -1, _skip_adapter)

    def init_local_attention(self, encoder: Model, position_size: int) -> None:
        from lugha_core.models.architectures import modernbert_init

        modernbert_init.init_local_attention(encoder)

    def init_uniform_attention(self, model: Model) -> None:
        """The last layer may have a sliding window, so the stock head takes the mean instead."""
        model.config.classifier_pooling = "mean"

    def init_linear_classifier(self, model: Model, token_logits: Any, head_layers: Sequence[Any]) -> None:
        from lugha_core.models.architectures import modernbert_init

        self.init_uniform_attention(model)
        modernbert_init.init_linear_classifier(model, token_logits, *head_layers)


def _skip_adapter(_block: str, _index: int, output: Any, *_: Any) -> Any:
    return output


def _run_layer(layer: Any, index: int, adapt: BlockAdapter, hidden: Any, **options: Any) -> Any:
    attended, _ = layer.attn(layer.attn_norm(hidden), **options)
    hidden = hidden + adapt("attention", index, attended, hidden, layer.mlp_norm)
    if hasattr(layer, "select_positions"):
        hidden = layer.select_positions(hidden)
    return hidden + adapt("feed_forward", index, layer.mlp(layer.mlp_norm(hidden)), hidden, layer.mlp_norm)
