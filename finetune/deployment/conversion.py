"""Converts a torch network to a float32 ONNX graph with dynamic batch and sequence axes."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from onnxscript import opset20 as op

_MASKED_SCORE = -1e9


def convert_network(network: torch.nn.Module, inputs: Mapping[str, torch.Tensor]) -> onnx.ModelProto:
    """`inputs` are the arguments of `forward` under their ONNX names, each with at least two rows and two columns."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["logits"],
            opset_version=op.version,
            dynamic_shapes=[{0: "batch_size", 1: "sequence_length"}] * len(inputs),
            custom_translation_table={torch.ops.aten.scaled_dot_product_attention.default: _translate_attention},
            verbose=False,
        )
    assert program is not None
    program.model.graph.metadata_props.clear()
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold stack traces, with local paths.
    return program.model_proto


def _translate_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """The default translation makes four more passes over the operands, to avoid overflow and NaN in float16."""
    scores = op.MatMul(query, op.Transpose(key, perm=[0, 1, 3, 2]))
    scores = op.Mul(scores, op.Constant(value_float=scale or query.shape[-1] ** -0.5))
    if attn_mask is not None:
        if attn_mask.dtype == onnx.TensorProto.BOOL:
            attn_mask = op.Where(attn_mask, op.Constant(value_float=0.0), op.Constant(value_float=_MASKED_SCORE))
        scores = op.Add(scores, attn_mask)
    return op.MatMul(op.Softmax(scores, axis=-1), value)
