"""Frozen lower layers. Their output for a window never changes, so on a CPU it is computed once."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from finetune.encoder.model import EncoderWithHead
from finetune.inference.torch_model import get_device
from lugha_core.errors import UserError
from lugha_core.models.architectures import get_architecture

_MAX_CACHE_BYTES = 1 << 30


def freeze_lower_layers(network: EncoderWithHead, count: int) -> None:
    _list_lower_modules(network, count).requires_grad_(False)


@contextmanager
def cache_lower_layers(network: EncoderWithHead, count: int) -> Iterator[None]:
    """Within this context, the embeddings and the `count` frozen layers have no dropout."""
    if not count:
        yield
        return
    modules, cache = _list_lower_modules(network, count), _HiddenStateCache()

    def disable_dropout(*_: Any) -> None:
        modules.eval()

    with ExitStack() as stack:
        stack.enter_context(modules[0].register_forward_pre_hook(disable_dropout))
        if get_device(network).type == "cpu":  # On a GPU, the lookups would cost more than the layers.
            for head_network in (network, *network.other_heads.values()):
                stack.enter_context(head_network.register_forward_pre_hook(cache.select_windows))
            stack.enter_context(modules[-1].register_forward_hook(cache.exchange_states))
            for layer in modules[1:]:
                layer.forward = partial(cache.run_layer, layer.forward)
                stack.callback(delattr, layer, "forward")
        yield


class _HiddenStateCache:
    def __init__(self) -> None:
        self._byte_count = 0
        self._is_hit = self._is_constant = False
        self._states: dict[tuple[int, ...], Tensor] = {}

    def select_windows(self, _network: nn.Module, inputs: tuple[Tensor, Tensor]) -> None:
        self._windows = [tuple(token_ids[mask.bool()].tolist()) for token_ids, mask in zip(*inputs, strict=True)]
        self._is_hit = all(window in self._states for window in self._windows)

    def run_layer(self, forward: Callable[..., Tensor], states: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return states if self._is_hit else forward(states, *args, **kwargs)

    def exchange_states(self, _layer: nn.Module, _inputs: Any, states: Tensor) -> Tensor:
        """Read the batch's states from the cache or, after a miss, store them."""
        if torch.is_grad_enabled():  # An adapter, or an embedding projection, may still train below this layer.
            self._is_constant = isinstance(states, Tensor) and not states.requires_grad
        if not self._is_constant:
            return states
        for row, window in zip(states, self._windows, strict=True):
            if self._is_hit:
                row[: len(window)] = self._states[window]
            elif window not in self._states and self._byte_count < _MAX_CACHE_BYTES:
                self._states[window] = row[: len(window)].clone()
                self._byte_count += self._states[window].nbytes
        return states


def _list_lower_modules(network: EncoderWithHead, count: int) -> nn.ModuleList:
    """The embeddings, then the layers."""
    backbone = network.model.base_model
    layers = get_architecture(backbone.config.model_type).get_layers(backbone)
    if count > len(layers):
        raise UserError(f"frozen_layers is {count}, but the encoder has {len(layers)} layers")
    return nn.ModuleList([getattr(backbone, "embeddings", network.get_input_embeddings()), *layers[:count]])
