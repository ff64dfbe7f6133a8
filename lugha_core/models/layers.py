"""Faster dropout, attention and linear layers, with the stock mathematics."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 1 << 16
# On AMD processors, torch's default float32 matrix product does not use AVX-512, and oneDNN's does. Without AVX-512,
# oneDNN's transposed products, which the backward pass needs, are up to two times slower than the default's.
ONEDNN_IS_FASTER = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
)


def apply_dropout(inputs: Tensor, probability: float) -> Tensor:
    """On CPU, where torch draws one number at a time, each element gets 16 random bits that follow torch's seed."""
    if not probability or not inputs.is_cpu or torch.compiler.is_compiling():
        return nn.functional.dropout(inputs, probability)
    threshold = round(probability * _LEVELS)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(inputs.numel() // 4 + 1)
    keep = torch.from_numpy((bits.view(np.uint16)[: inputs.numel()] >= threshold).view(np.uint8))
    return _MaskedScale.apply(inputs, keep.view(inputs.shape), _LEVELS / (_LEVELS - threshold))


class _MaskedScale(torch.autograd.Function):
    """Keeps the mask as bytes until the backward pass."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, keep: Tensor, scale: float) -> Tensor:
        context.keep, context.scale = keep, scale
        return keep.to(inputs.dtype).mul_(inputs).mul_(scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.keep.to(gradient.dtype).mul_(gradient).mul_(context.scale), None, None


class FastDropout(nn.Dropout):
    def forward(self, inputs: Tensor) -> Tensor:
        return apply_dropout(inputs, self.p) if self.training else inputs


def compute_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, probability: float, scale: float | None
) -> Tensor:
    """Attention over (batch, head, position, head_size) tensors; `mask` is boolean or additive."""
    # On CPU the fused kernel has no dropout, and in bfloat16 it is several times slower than the plain products.
    if not query.is_cpu or (not probability and query.dtype == torch.float32):
        return nn.functional.scaled_dot_product_attention(query, key, value, mask, dropout_p=probability, scale=scale)
    scores = (query * (scale or query.shape[-1] ** -0.5)) @ key.transpose(2, 3)
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    return apply_dropout(scores.softmax(-1), probability) @ value


def apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    is_eager_fp32 = not (torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling())
    if ONEDNN_IS_FASTER and inputs.is_cpu and inputs.dtype == torch.float32 and is_eager_fp32:
        return OneDnnLinear.apply(inputs, weight, bias)
    return nn.functional.linear(inputs, weight, bias)


class FastLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return apply_linear(inputs, self.weight, self.bias)


class OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _multiply(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        inputs, weight = context.saved_tensors
        needs_inputs, needs_weight, needs_bias = context.needs_input_grad
        rows = gradient.flatten(0, -2)
        return (
            _multiply(gradient, weight.T) if needs_inputs else None,
            _compute_weight_gradient(rows, inputs.flatten(0, -2)) if needs_weight else None,
            rows.sum(0) if needs_bias else None,
        )


def _multiply(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def _compute_weight_gradient(gradient: Tensor, inputs: Tensor) -> Tensor:
    # The first operand is copied to transpose it, so that should be the narrower one.
    if gradient.shape[1] <= inputs.shape[1]:
        return _multiply(gradient.T.contiguous(), inputs.T)
    return _multiply(inputs.T.contiguous(), gradient.T).T.contiguous()
