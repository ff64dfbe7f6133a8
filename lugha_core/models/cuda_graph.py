"""CUDA graphs of whole training steps. A small encoder's kernels take less time than Python needs to launch them."""

import gc
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from lugha_core.models.hardware import pin_tensor


def uses_cuda_graphs(device: torch.device, default: bool) -> bool:
    return device.type == "cuda" and {"0": False, "1": True}.get(os.environ.get("LUGHA_CUDA_GRAPHS", ""), default)


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    input_buffers: list[Tensor]
    output_buffer: Tensor


class GraphedFunction:
    """Runs `function` eagerly on the first call with given input shapes, and replays a CUDA graph on later calls.

    `inputs` is a nest of tensors on any device. `function` must not synchronize with the host, nor depend on a Python
    value that changes. It must leave no new tensor alive but its result, since all graphs share one memory pool.
    """

    def __init__(self, function: Callable[[Any], Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._captures: dict[tuple[torch.Size, ...], _Capture | None] = {}

    def __call__(self, inputs: Any) -> Tensor:
        tensors = tree_leaves(inputs)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self._captures:  # Lazy state, such as an optimizer's, must exist before a capture.
            self._captures[shapes] = None
            return self._run_on_capture_stream(self._function, inputs)
        capture = self._captures[shapes] = self._captures[shapes] or self._run_on_capture_stream(self._capture, inputs)
        for buffer, tensor in zip(capture.input_buffers, tensors, strict=True):
            buffer.copy_(pin_tensor(tensor) if tensor.is_cpu else tensor, non_blocking=True)
        capture.graph.replay()
        return capture.output_buffer.clone()

    def _capture(self, inputs: Any) -> _Capture:
        graph = torch.cuda.CUDAGraph()
        # In the default mode, a CUDA call in the checkpoint writer's thread would invalidate the capture.
        graph.capture_begin(self._memory_pool, capture_error_mode="thread_local")
        # The collector could destroy an earlier graph, which would invalidate the capture too.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            output = self._function(inputs)
        finally:
            if was_collecting:
                gc.enable()
            graph.capture_end()
        return _Capture(graph, tree_leaves(inputs), output)

    def _run_on_capture_stream[Result](self, function: Callable[[Any], Result], inputs: Any) -> Result:
        buffers = tree_map(lambda tensor: tensor.to(self._device, copy=True).contiguous(), inputs)
        torch.cuda.synchronize(self._device)
        torch.cuda.empty_cache()  # Memory that is cached for another stream or pool cannot be reused here.
        with torch.cuda.stream(_get_capture_stream(self._device)):
            result = function(buffers)
        torch.cuda.synchronize(self._device)
        return result


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """The allocator caches memory for each stream, so all graphs use one."""
    return torch.cuda.Stream(device)
