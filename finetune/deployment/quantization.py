"""Static int8 quantization of an ONNX graph's linear layers and word embeddings.

Activation ranges are calibrated once. Dynamic quantization would take them from each batch, and so make a text's
prediction depend on the other texts in the input.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from finetune.inference.onnx_model import create_session

type Feed = Mapping[str, np.ndarray]

# Without VNNI, x86 adds two uint8 x int8 products in int16, which a larger weight could saturate.
_MAX_WEIGHT = 64
# Smaller matrices, such as the output layer, cost little in float32.
_MIN_MATRIX_SIDE = 32
# An activation is rescaled by channel if its widest channel exceeds the median by this factor.
_OUTLIER_RATIO = 4.0


def quantize_model(model: onnx.ModelProto, calibration_feeds: Iterable[Feed]) -> None:
    """Modify `model` in place."""
    graph = model.graph
    quantizer = _GraphQuantizer(graph)
    names = list(dict.fromkeys(node.input[0] for node in graph.node if quantizer.is_linear_layer(node)))
    nodes = quantizer.rewrite_nodes(_measure_ranges(model, names, calibration_feeds))
    used_names = {name for node in nodes for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used_names:
            del graph.initializer[index]
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _measure_ranges(model: onnx.ModelProto, names: list[str], feeds: Iterable[Feed]) -> dict[str, np.ndarray]:
    """Each named activation's minimum and maximum by channel, with shape (2, channels). Every range includes 0."""
    output_count = len(model.graph.output)
    model.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    session = create_session(model.SerializeToString())
    ranges: dict[str, np.ndarray] = {}
    del model.graph.output[output_count:]
    for feed in feeds:
        for name, values in zip(names, session.run(names, feed), strict=False):
            rows = values.reshape(-1, values.shape[-1])
            low, high = ranges.get(name, (0, 0))
            ranges[name] = np.stack([np.minimum(rows.min(0), low), np.maximum(rows.max(0), high)])
    return ranges


class _GraphQuantizer:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph, self._weights = graph, {tensor.name: tensor for tensor in graph.initializer}
        self._consumers = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._consumers[name].append(node)
        self._nodes: list[onnx.NodeProto] = []
        self._fused_outputs: set[str] = set()
        self._activations: dict[str, tuple[list[str], np.ndarray]] = {}

    def is_linear_layer(self, node: onnx.NodeProto) -> bool:
        return node.op_type == "MatMul" and self._is_large_matrix(node.input[1])

    def rewrite_nodes(self, ranges: Mapping[str, np.ndarray]) -> list[onnx.NodeProto]:
        for node in self._graph.node:
            if self.is_linear_layer(node):
                self._add_linear_layer(node, ranges[node.input[0]])
            elif node.op_type == "Gather" and node.input[1] == "input_ids" and self._is_large_matrix(node.input[0]):
                self._add_embedding(node)
            elif node.op_type == "Gelu":  # Faster, and its error is below the quantization step.
                self._add_node("Gelu", node.input, node.output[0], approximate="tanh")
            elif node.output[0] not in self._fused_outputs:
                self._nodes.append(onnx.NodeProto.FromString(node.SerializeToString()))
        return self._nodes

    def _is_large_matrix(self, name: str) -> bool:
        shape = self._weights[name].dims if name in self._weights else ()
        return len(shape) == 2 and min(shape) >= _MIN_MATRIX_SIDE

    def _add_linear_layer(self, node: onnx.NodeProto, channel_ranges: np.ndarray) -> None:
        if (name := node.input[0]) not in self._activations:  # The query, key and value layers share their input.
            self._activations[name] = self._add_activation(name, channel_ranges)
        (activation, activation_scale, zero_point), channel_scales = self._activations[name]
        weights = numpy_helper.to_array(self._weights[node.input[1]]) * channel_scales[:, None]
        values, scales = _quantize_symmetric(weights, 0, _MAX_WEIGHT)
        output, bias = self._fuse_bias(node.output[0], len(scales[0]))
        matrix, scale = self._add_weight(f"{output}.weight", values), self._add_weight(f"{output}.scale", scales[0])
        inputs = [activation, matrix, activation_scale, scale, zero_point, "", bias]
        self._add_node("MatMulIntegerToFloat", inputs, output, domain="com.microsoft")

    def _add_activation(self, name: str, channel_ranges: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Return the names of the uint8 values, their scale and their zero point, and each channel's divisor."""
        widths = np.abs(channel_ranges).max(0)
        ratios = np.maximum(widths / (np.median(widths) or 1), 1)
        source, channel_scales = name, np.ones_like(widths)
        if ratios.max() > _OUTLIER_RATIO:  # As in SmoothQuant, the weights absorb part of an outlier channel's range.
            channel_scales = np.sqrt(ratios)
            factors = self._add_weight(f"{name}.factors", 1 / channel_scales)
            source = self._add_node("Mul", [name, factors], f"{name}.smoothed")
        low, high = (channel_ranges[0] / channel_scales).min(), (channel_ranges[1] / channel_scales).max()
        step = np.float32((high - low) / 255 or 1)
        scale = self._add_weight(f"{name}.step", np.array(step))
        zero_point = self._add_weight(f"{name}.zero_point", np.array(round(-low / step), np.uint8))
        values = self._add_node("QuantizeLinear", [source, scale, zero_point], f"{name}.uint8")
        return [values, scale, zero_point], channel_scales

    def _fuse_bias(self, output: str, size: int) -> tuple[str, str]:
        """Return the layer's output after any bias, and the name of that bias."""
        consumer, *others = self._consumers[output] or [onnx.NodeProto()]
        biases = [name for name in consumer.input if name in self._weights and self._weights[name].dims == [size]]
        if others or consumer.op_type != "Add" or not biases:
            return output, ""
        self._fused_outputs.add(consumer.output[0])
        return consumer.output[0], biases[0]

    def _add_embedding(self, node: onnx.NodeProto) -> None:
        output = node.output[0]
        values, scales = _quantize_symmetric(numpy_helper.to_array(self._weights[node.input[0]]), 1, 127)
        rows, row_scales = (
            self._add_node("Gather", [self._add_weight(f"{output}.{name}", array), "input_ids"], f"{output}.{name}s")
            for name, array in (("weight", values), ("scale", scales))
        )
        rows = self._add_node("Cast", [rows], f"{output}.unscaled", to=onnx.TensorProto.FLOAT)
        self._add_node("Mul", [rows, row_scales], output)

    def _add_node(self, op_type: str, inputs: Iterable[str], output: str, **attributes: str | int) -> str:
        self._nodes.append(helper.make_node(op_type, list(inputs), [output], **attributes))  # type: ignore[arg-type]
        return output

    def _add_weight(self, name: str, array: np.ndarray) -> str:
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def _quantize_symmetric(matrix: np.ndarray, axis: int, max_value: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the int8 values, and the scales, which have size 1 along `axis`."""
    scales = np.abs(matrix).max(axis, keepdims=True).clip(min=1e-12) / np.float32(max_value)
    return (matrix / scales).round().astype(np.int8), scales
