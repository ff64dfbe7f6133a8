"""Removes feed-forward units from a fine-tuned encoder, without training (Hassibi and Stork's optimal brain surgeon).

The remaining units are refitted by least squares to reproduce each block's output on a sample of text.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from finetune.encoder.task_model import EncoderTaskModel
from lugha_core.errors import UserError
from lugha_core.models.architectures import get_architecture
from lugha_core.tasks.example import Example

_DAMPING = 1e-3
_MIN_TOKENS_PER_UNIT = 4
_UNIT_MULTIPLE = 16  # int8 kernels process this many columns at once.


def prune_feed_forward_units(model: EncoderTaskModel, fraction: float, examples: Sequence[Example]) -> None:
    """Modify `model` in place. Only the text of `examples` is read."""
    backbone = model.network.model.base_model
    config = backbone.config
    if not (blocks := get_architecture(config.model_type).get_feed_forward_layers(backbone)):
        raise UserError(f"--prune does not support the architecture {config.model_type}")
    unit_count = _UNIT_MULTIPLE * max(1, round((1 - fraction) * config.intermediate_size / _UNIT_MULTIPLE))
    unit_count = min(unit_count, config.intermediate_size)
    all_moments = _measure_moments(model, [output for _, output in blocks], examples)
    if (token_count := int(all_moments[0][-1, -1])) < (min_count := _MIN_TOKENS_PER_UNIT * config.intermediate_size):
        raise UserError(f"--prune needs a dev split of at least {min_count:,} tokens, not {token_count:,}")
    for (hidden, output), moments in zip(blocks, all_moments, strict=True):
        _prune_block(hidden, output, moments / token_count, unit_count)
    config.intermediate_size = unit_count


def _measure_moments(model: EncoderTaskModel, layers: list[nn.Linear], examples: Sequence[Example]) -> list[Tensor]:
    """For each layer, the sum of the outer products of its inputs, to which a constant 1 is appended."""
    moments = {layer: torch.zeros((layer.in_features + 1,) * 2, dtype=torch.float64) for layer in layers}

    def accumulate_inputs(layer: nn.Linear, inputs: tuple[Tensor]) -> None:
        rows = nn.functional.pad(inputs[0].flatten(0, -2), (0, 1), value=1)
        moments[layer] += (rows.T @ rows).cpu()

    hooks = [layer.register_forward_pre_hook(accumulate_inputs) for layer in layers]
    model.predict_log_probs(examples, model.metadata.labels)
    for hook in hooks:
        hook.remove()
    return list(moments.values())


@torch.no_grad()
def _prune_block(hidden: nn.Linear, output: nn.Linear, moments: Tensor, unit_count: int) -> None:
    mean, original = moments[-1, :-1], output.weight.cpu().double()
    covariance = moments[:-1, :-1] - mean.outer(mean)
    inverse = (covariance + _DAMPING * covariance.diag().mean() * torch.eye(len(mean))).inverse()
    weight, is_kept = original.clone(), torch.ones(len(mean), dtype=torch.bool)
    for _ in range(len(mean) - unit_count):
        unit = torch.where(is_kept, weight.square().sum(0) / inverse.diag(), torch.inf).argmin()
        direction = inverse[unit] / inverse[unit, unit]
        weight.addr_(weight[:, unit].clone(), direction, alpha=-1)
        inverse.addr_(inverse[:, unit].clone(), direction, alpha=-1)
        is_kept[unit] = False
    output.bias.add_(((original - weight) @ mean).to(output.bias))
    output.weight = nn.Parameter(weight[:, is_kept].to(output.weight))
    hidden.weight, hidden.bias = nn.Parameter(hidden.weight[is_kept]), nn.Parameter(hidden.bias[is_kept])
    hidden.out_features = output.in_features = unit_count
