"""Model sizes, and the generic architecture. Specs import torch inside their methods, so that validation is fast."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lugha_core.errors import UserError

Model = Any
type BlockAdapter = Callable[[str, int, Any, Any, Any], Any]
"""Adapts a block output, given the block name, the layer index, that output, the residual and a `LayerNorm`."""

# Weights that have no vocabulary axis, even if one of their dimensions equals the vocabulary size.
_NON_VOCABULARY = re.compile(r"(?i)\.layers?\.|position|token_type|dense|norm|transform|classifier|pooler|project\.")


@dataclass(frozen=True)
class ModelSize:
    layer_count: int
    hidden_size: int
    head_count: int
    embedding_size: int
    generator_layer_count: int = 0
    generator_hidden_size: int = 0
    generator_head_count: int = 0


# In ascending order of cost. `small` and `base` are the published shapes.
SIZES = {
    "tiny": ModelSize(4, 128, 4, 128, 1, 128, 4),
    "mini": ModelSize(4, 256, 4, 256, 2, 128, 4),
    "small": ModelSize(12, 256, 4, 128, 12, 64, 1),
    "base": ModelSize(12, 768, 12, 768, 12, 256, 4),
}


class ArchitectureSpec:
    """All that depends on the architecture. The base class serves unregistered encoders by introspection."""

    default_objective: str | None = None
    """None if the architecture cannot be pretrained from scratch."""
    generator_type: str | None = None
    """The model type of the generator for replaced-token detection, which must project its embeddings."""
    projects_embeddings = False
    supports_warm_start = False
    supports_linear_init = False
    supports_cuda_graphs = False
    lora_target_modules = r".*\.(query|value|q_lin|v_lin|query_proj|value_proj|Wqkv)"
    model_card_note = ""

    def __init__(self, model_type: str) -> None:
        self.model_type = model_type
        # RoBERTa and its variants number positions from the padding index + 1.
        self.position_offset = 2 if "roberta" in model_type else 0

    def build_config(self, size: ModelSize, tokenizer: Any, sequence_length: int, **overrides: Any) -> Any:
        from transformers import AutoConfig

        return AutoConfig.for_model(
            self.model_type,
            num_hidden_layers=size.layer_count,
            hidden_size=size.hidden_size,
            intermediate_size=4 * size.hidden_size,
            num_attention_heads=size.head_count,
            vocab_size=len(tokenizer),
            max_position_embeddings=sequence_length + self.position_offset,  # Leaves no position untrained.
            pad_token_id=tokenizer.pad_token_id,
            bos_token_id=tokenizer.cls_token_id,
            eos_token_id=tokenizer.sep_token_id,
            **({"embedding_size": size.embedding_size} if self.projects_embeddings else {}),
            **overrides,
        )

    def get_generator_size(self, size: ModelSize) -> ModelSize:
        shared_size = size.embedding_size if self.projects_embeddings else size.hidden_size
        return ModelSize(size.generator_layer_count, size.generator_hidden_size, size.generator_head_count, shared_size)

    def count_layer_parameters(self, layer_count: int, hidden_size: int) -> int:
        return 12 * layer_count * hidden_size**2

    def count_training_flops(
        self, layer_count: int, hidden_size: int, sequence_length: int, output_weight_count: float = 0
    ) -> float:
        """Per token, forward and backward. `output_weight_count` is averaged over masked and unmasked positions."""
        attention = 2 * layer_count * hidden_size * sequence_length
        return 6 * (self.count_layer_parameters(layer_count, hidden_size) + attention + output_weight_count)

    def get_layers(self, model: Model) -> Any:
        """The transformer layers: the `ModuleList` with the most parameters."""
        from torch import nn

        if not (stacks := [module for module in model.base_model.modules() if isinstance(module, nn.ModuleList)]):
            raise UserError(f"cannot find the transformer layers of {self.model_type}")
        return max(stacks, key=lambda stack: sum(parameter.numel() for parameter in stack.parameters()))

    def get_attention_modules(self, model: Model) -> list[Any]:
        return [module for module in model.base_model.modules() if "Attention" in type(module).__name__]

    def get_feed_forward_layers(self, model: Model) -> list[tuple[Any, Any]]:
        """The two linear layers of each feed-forward block. Empty for another layout than BERT's."""
        from torch import nn

        names, layers = ("intermediate", "output"), self.get_layers(model)
        hidden, output = ([getattr(getattr(layer, name, None), "dense", None) for layer in layers] for name in names)
        is_supported = all(isinstance(module, nn.Linear) for module in hidden + output)
        return list(zip(hidden, output, strict=True)) if is_supported else []

    def attach_adapters(self, model: Model, adapt: BlockAdapter) -> None:
        """Apply `adapt` to the output of each layer's two blocks, before the residual is added."""
        layers = self.get_layers(model)
        if not hasattr(getattr(layers[0], "output", None), "LayerNorm"):
            raise UserError(f"these adapters need BERT's layout, which {self.model_type} lacks; try lora")
        for index, layer in enumerate(layers):
            for block, module in {"attention": layer.attention.output, "feed_forward": layer.output}.items():
                module.forward = partial(_run_block_output, module, partial(adapt, block, index))

    def is_token_embedding(self, weight_name: str) -> bool:
        return weight_name.endswith(("word_embeddings.weight", "tok_embeddings.weight"))

    def may_index_vocabulary(self, weight_name: str) -> bool:
        return not _NON_VOCABULARY.search(weight_name)

    def optimize_model(self, model: Model) -> None:
        """Swap in faster implementations that keep the stock weights and their names."""

    def build_unpadded_mask(self, device: Any) -> Any:
        """The attention mask for a batch without padding."""
        return None

    def register_position_selector(self, model: Model, select: Callable[[Any], Any]) -> None:
        """Apply `select` to the hidden states at the first point after which positions no longer interact."""
        model.base_model.register_forward_hook(partial(_select_output, select))  # Unlike a closure, it deep-copies.

    def prepare_export(self, model: Model) -> dict[str, Any]:
        """The state dict to save, with every weight that `AutoModel` expects."""
        return model.state_dict()

    def attach_discriminator_head(self, discriminator: Model, head: Any) -> Model | None:
        """Both as one stock model, if transformers has a class for that."""
        return None

    def init_local_attention(self, encoder: Model, position_size: int) -> None:
        """Make heads attend to neighboring tokens. The first `position_size` embedding dimensions are free for it."""
        raise UserError(f"warm_start does not support {self.model_type}")

    def init_uniform_attention(self, model: Model) -> None:
        """Make the last layer's attention a mean over all positions."""
        raise UserError(f"even_attention does not support {self.model_type}")

    def init_linear_classifier(self, model: Model, token_logits: Any, head_layers: Sequence[Any]) -> None:
        """Make the logits of the two `head_layers` the mean of `token_logits` (token, class), up to a bias."""
        raise UserError(f"vote_start does not support {self.model_type}")


def _run_block_output(module: Any, adapt: Callable[..., Any], hidden: Any, residual: Any) -> Any:
    return module.LayerNorm(residual + adapt(module.dropout(module.dense(hidden)), residual, module.LayerNorm))


def _select_output(select: Callable[[Any], Any], _module: Any, _inputs: Any, output: Any) -> None:
    output.last_hidden_state = select(output.last_hidden_state)
