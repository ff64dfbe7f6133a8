"""Running an exported encoder with ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from finetune.inference.base import ModelMetadata, TaskModel
from finetune.inference.encoding import (
    INFERENCE_CACHE_CHARACTERS,
    ExampleEncoder,
    batch_by_token_budget,
    compute_target_outputs,
)
from lugha_core.errors import UserError, format_error_line
from lugha_core.io.atomic import read_json
from lugha_core.runs.output_directory import count_usable_cores
from lugha_core.tasks.example import Example

# By precision. Optimum and Transformers.js expect these names.
ONNX_FILES = {"int8": "onnx/model_quantized.onnx", "fp32": "onnx/model.onnx"}
SENTENCE_MODULE_FILE = "onnx/sentence_module.onnx"
# The operators of a smaller model are too short to divide between threads, so it runs in several processes instead.
_MIN_MULTITHREADED_BYTES = 40_000_000
# With this many tokens, a small model's activations stay in the L2 cache.
_TOKENS_PER_BATCH, _MULTITHREADED_TOKENS_PER_BATCH = 256, 1_024
_WORDS_PER_BATCH = 384


def create_session(model: Path | bytes, thread_count: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count, 3
    options.enable_mem_pattern = False  # It would store a plan for each input shape.
    # The fused kernel is not vectorized, and takes four times as long as Add and LayerNormalization.
    return onnxruntime.InferenceSession(
        model, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


def build_feed(input_ids: np.ndarray) -> dict[str, np.ndarray]:
    """`input_ids` has no padding."""
    return {"input_ids": input_ids, "attention_mask": np.ones_like(input_ids)}


class SavedTokenizer:
    """The attributes of a transformers tokenizer that `ExampleEncoder` reads, from that tokenizer's files."""

    def __init__(self, directory: Path) -> None:
        self.backend_tokenizer = Tokenizer.from_buffer((directory / "tokenizer.json").read_bytes())
        self.init_kwargs = read_json(directory / "tokenizer_config.json")
        self.cls_token_id, self.sep_token_id, self.unk_token_id = (
            self.backend_tokenizer.token_to_id(self.init_kwargs[f"{name}_token"]) for name in ("cls", "sep", "unk")
        )

    def num_special_tokens_to_add(self, pair: bool) -> int:
        return self.backend_tokenizer.num_special_tokens_to_add(pair)


def load_example_encoder(metadata: ModelMetadata, directory: Path) -> ExampleEncoder:
    tokenizer = SavedTokenizer(directory)
    example_encoder = ExampleEncoder(tokenizer, tokenizer.init_kwargs["model_max_length"], metadata.settings)
    example_encoder.max_cache_characters = INFERENCE_CACHE_CHARACTERS
    return example_encoder


class OnnxTaskModel(TaskModel):
    """`metadata.details` holds the `precision`."""

    def __init__(self, metadata: ModelMetadata, example_encoder: ExampleEncoder, graph: Path) -> None:
        super().__init__(metadata)
        self.example_encoder, self.is_multithreaded = example_encoder, graph.stat().st_size >= _MIN_MULTITHREADED_BYTES
        self._session = create_session(graph, count_usable_cores() if self.is_multithreaded else 1)
        sentence_graph = graph.parents[1] / SENTENCE_MODULE_FILE
        self._sentence_session = create_session(sentence_graph) if metadata.task_type.has_trees else None

    @classmethod
    def load(cls, metadata: ModelMetadata, directory: Path) -> Self:
        example_encoder = load_example_encoder(metadata, directory)
        path = directory / ONNX_FILES[metadata.details["precision"]]
        try:
            return cls(metadata, example_encoder, path)
        except Exception as error:  # ONNX Runtime's exceptions share no base class.
            raise UserError(f"cannot open {path} ({format_error_line(error)}); copy or export it again") from None

    def _compute_log_probs(self, examples: Sequence[Example]) -> np.ndarray:
        max_tokens = _MULTITHREADED_TOKENS_PER_BATCH if self.is_multithreaded else _TOKENS_PER_BATCH
        logits = compute_target_outputs(self._run_graph, self.example_encoder.encode_examples(examples), max_tokens)
        if self._sentence_session:
            return self._score_sentences(self._sentence_session, logits, [item.target_count for item in examples])
        if (task_type := self.metadata.task_type).is_multilabel:
            return -np.logaddexp(0, -logits)
        return task_type.normalize_log_probs(logits, self.metadata.outputs)

    def _score_sentences(self, session: Any, word_vectors: np.ndarray, sentence_lengths: list[int]) -> np.ndarray:
        log_probs, lengths = (
            np.empty((len(word_vectors), len(self.metadata.outputs)), np.float32),
            np.array(sentence_lengths),
        )
        starts, order = lengths.cumsum() - lengths, lengths.argsort().tolist()
        for indices in batch_by_token_budget(order, _WORDS_PER_BATCH, lambda index: (1, sentence_lengths[index])):
            positions = np.arange(lengths[indices].max())
            word_mask = positions < lengths[indices, None]
            rows = (starts[indices, None] + positions) * word_mask
            outputs = session.run(None, {"word_vectors": word_vectors[rows], "word_mask": word_mask})[0]
            log_probs[rows[word_mask]] = outputs[word_mask]
        return log_probs

    def _run_graph(self, input_ids: np.ndarray) -> np.ndarray:
        return self._session.run(None, build_feed(input_ids))[0]

    def _save(self, directory: Path) -> None:
        raise NotImplementedError("only `lugha export` writes an ONNX model")
