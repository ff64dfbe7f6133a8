"""Linear layers in int8, with which a large teacher labels text faster on a CPU."""

import platform
from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import Tensor, nn

# Without VNNI instructions, the sum of two products of 8-bit inputs and weights would saturate 16 bits.
_MAX_INPUT, _MAX_WEIGHT = 127, 64
_MIN_FEATURE_COUNT = 512


class Int8Linear(nn.Module):
    """Each token has its own scale, so that neither outliers nor the batch affect the precision of other tokens."""

    def __init__(self, linear: nn.Linear, input_mean: Tensor, input_deviation: Tensor) -> None:
        super().__init__()
        weight, bias = linear.weight.detach(), 0 if linear.bias is None else linear.bias.detach()
        self.weight = weight[:0].clone()  # Some models read its dtype.
        # A few channels would dominate every token's scale. The bias absorbs each channel's mean and, as in
        # SmoothQuant, the weights absorb part of its range.
        self._factors = (input_deviation / input_deviation.median().clamp(min=1e-8)).clamp(min=1).rsqrt()
        self._offsets, self._bias = -input_mean * self._factors, bias + weight @ input_mean
        weight = weight / self._factors
        self._scales = weight.abs().amax(1).clamp(min=1e-8) / _MAX_WEIGHT
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self._weight = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().to(torch.int8), None)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = torch.addcmul(self._offsets, inputs, self._factors)
        scales = inputs.abs().amax(-1, keepdim=True).clamp(min=1e-8) / _MAX_INPUT
        quantized = inputs.div_(scales).add_(_MAX_INPUT + 1.5).to(torch.uint8)  # The cast truncates, so 0.5 rounds.
        operands = quantized, 1.0, _MAX_INPUT + 1, self._weight, self._scales, self._zero_points
        outputs = torch.ops.onednn.qlinear_pointwise(*operands, None, 1.0, 0, torch.float32, "none", [], "")
        return outputs.mul_(scales).add_(self._bias)


def can_quantize(network: nn.Module) -> bool:
    has_kernels = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    return has_kernels and next(network.parameters()).is_cpu and bool(_find_large_layers(network))


def quantize_linear_layers(network: nn.Module, run_calibration: Callable[[], object]) -> None:
    """`run_calibration` runs `network` on typical inputs. A layer that it does not reach stays in float32."""
    layers, power_sums = _find_large_layers(network), dict[nn.Module, Tensor]()

    def add_inputs(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        rows = inputs[0].flatten(0, -2).double()
        power_sums[layer] = power_sums.get(layer, 0) + torch.stack([(rows**power).sum(0) for power in range(3)])

    with ExitStack() as stack:
        for layer in layers.values():
            stack.enter_context(layer.register_forward_pre_hook(add_inputs))
        run_calibration()
    for name, layer in layers.items():
        if layer in power_sums:
            _, mean, mean_square = power_sums[layer] / power_sums[layer][0]
            deviation = (mean_square - mean**2).clamp(min=0).sqrt()
            network.set_submodule(name, Int8Linear(layer, mean.float(), deviation.float()))


def _find_large_layers(network: nn.Module) -> dict[str, nn.Linear]:
    """In a smaller layer, quantizing the inputs costs more than the product gains."""
    layers = {name: module for name, module in network.named_modules() if isinstance(module, nn.Linear)}
    return {name: layer for name, layer in layers.items() if min(layer.weight.shape) >= _MIN_FEATURE_COUNT}
