"""The ONNX graphs of one fine-tuned encoder, and the files that go with them."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch

from finetune.deployment.conversion import convert_network
from finetune.deployment.quantization import quantize_model
from finetune.encoder.task_model import EncoderTaskModel
from finetune.inference.base import ONNX_METHOD, ModelMetadata
from finetune.inference.encoding import batch_by_length
from finetune.inference.onnx_model import (
    ONNX_FILES,
    SENTENCE_MODULE_FILE,
    OnnxTaskModel,
    build_feed,
    load_example_encoder,
)
from finetune.normalization import normalize_examples
from finetune.settings import FinetuneSettings
from lugha_core.errors import UserError
from lugha_core.models.loading import save_tokenizer
from lugha_core.runs.settings import find_path_keys
from lugha_core.tasks.example import Example

# The limit of a protocol buffer, less a margin for the graph.
_MAX_GRAPH_BYTES = 2_000_000_000
_CALIBRATION_WINDOW_COUNT, _CALIBRATION_TOKENS_PER_BATCH = 512, 512
_PARITY_EXAMPLE_COUNT, _MAX_PROBABILITY_ERROR = 8, 1e-3


class _ExportedNetwork(torch.nn.Module):
    """Takes the integer mask that tokenizers give."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.network(input_ids, attention_mask.bool())


def write_float_model(model: EncoderTaskModel, dev: Sequence[Example], directory: Path) -> None:
    """Write a float32 ONNX model, and verify it against `model`. Adapters and heads become part of the graph."""
    network, model_type = model.network.cpu(), model.network.model.config.model_type
    if (byte_count := 4 * sum(weight.numel() for weight in network.parameters())) > _MAX_GRAPH_BYTES:
        raise UserError(
            f"cannot export this {model_type}: its {byte_count / 1e9:.1f} GB exceed the 2 GB of an ONNX file"
        )
    input_ids = torch.full((2, 11), model.example_encoder.tokenizer.sep_token_id)
    try:
        graph = convert_network(
            _ExportedNetwork(network), {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)}
        )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"cannot export the architecture {model_type} to ONNX ({type(error).__name__})") from None
    (path := directory / ONNX_FILES["fp32"]).parent.mkdir(parents=True)
    path.write_bytes(graph.SerializeToString())
    if module := network.sentence_module:  # It reads the mean of each word's hidden states, which may span windows.
        inputs = {"word_vectors": torch.zeros(2, 11, network.model.config.hidden_size), "word_mask": input_ids >= 0}
        (directory / SENTENCE_MODULE_FILE).write_bytes(convert_network(module, inputs).SerializeToString())
    network.model.config.save_pretrained(directory)
    save_tokenizer(model.build_stock_tokenizer(), directory)
    metadata = remove_paths(replace(model.metadata, method=ONNX_METHOD, details={"precision": "fp32"}))
    metadata.write(directory)

    by_length = sorted(dev, key=lambda example: len(example.text))
    sample = [by_length[index] for index in np.linspace(0, len(dev) - 1, _PARITY_EXAMPLE_COUNT, dtype=int)]
    models = model, OnnxTaskModel.load(metadata, directory)
    expected, actual = (np.exp(item.predict_log_probs(sample, metadata.labels)) for item in models)
    if not (difference := np.abs(expected - actual).max()) <= _MAX_PROBABILITY_ERROR:
        raise UserError(
            f"cannot export the architecture {model_type}: in ONNX, a probability differs by {difference:.3f}"
        )


def write_quantized_model(dev: Sequence[Example], directory: Path) -> None:
    """Add the int8 graph to a float32 model. The text of `dev` calibrates it."""

    metadata = ModelMetadata.read(directory)
    encoded = load_example_encoder(metadata, directory).encode_examples(
        normalize_examples(dev, metadata.settings.normalise)
    )
    windows = [window for views in encoded for view in views for window in view]
    windows = random.Random(0).sample(windows, min(len(windows), _CALIBRATION_WINDOW_COUNT))
    graph = onnx.load(directory / ONNX_FILES["fp32"])
    quantize_model(graph, (build_feed(ids) for _, ids in batch_by_length(windows, _CALIBRATION_TOKENS_PER_BATCH)))
    onnx.save(graph, directory / ONNX_FILES["int8"])


def select_precision(precision: str, directory: Path) -> None:
    replace(ModelMetadata.read(directory), details={"precision": precision}).write(directory)


def remove_paths(metadata: ModelMetadata) -> ModelMetadata:
    """A bundle is published, and prediction reads none of the training inputs."""
    settings, blank = metadata.settings, FinetuneSettings("", "")
    keys = find_path_keys(FinetuneSettings) | {"task", "name", "augment"}
    return replace(metadata, settings=replace(settings, **{key: getattr(blank, key) for key in keys}))
