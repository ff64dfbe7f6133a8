"""Labels unlabeled text with external teachers. They are slow, so they label a selection, which is cached."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched
from pathlib import Path

import numpy as np
from scipy.special import entr

from finetune.data import TrainingData
from finetune.inference.base import TaskModel
from finetune.inference.ensemble import EnsembleModel
from finetune.inference.loading import load_task_model
from lugha_core.errors import wrap_read_errors
from lugha_core.evaluation.metrics import evaluate_log_probs
from lugha_core.io.atomic import write_file_atomic
from lugha_core.io.hashing import hash_json
from lugha_core.runs.progress import log, map_with_progress
from lugha_core.tasks.example import Example, count_example_words

_WORDS_PER_CHUNK, _MAX_DEV_WORDS, _MAX_CALIBRATION_WORDS = 20_000, 10_000, 1_000
_MAX_INT8_SCORE_LOSS = 0.005
# Added to each sentence's length, so that a short one does not rank first for a single uncertain word.
_LENGTH_SMOOTHING = 5


def select_uncertain_examples(examples: Sequence[Example], log_probs: np.ndarray, max_word_count: int) -> np.ndarray:
    """A mask of the examples with the highest entropy per target under `log_probs`, up to `max_word_count` words."""
    target_counts = np.array([example.target_count for example in examples])
    probabilities = np.exp(log_probs)
    entropies = np.add.reduceat(entr(probabilities, out=probabilities).sum(1), target_counts.cumsum() - target_counts)
    order = np.argsort(-entropies / (target_counts + _LENGTH_SMOOTHING), kind="stable")
    count = np.searchsorted(np.array(count_example_words(examples))[order].cumsum(), max_word_count, "right")
    return np.isin(np.arange(len(examples)), order[: max(count, 1)])


def load_or_compute(directory: Path, key: object, compute: Callable[[], np.ndarray]) -> np.ndarray:
    if not (path := directory / f"{hash_json(key)}.npy").exists():
        array = compute()
        directory.mkdir(parents=True, exist_ok=True)
        with write_file_atomic(path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, array)
    with wrap_read_errors(path):
        return np.load(path)


@dataclass
class TeacherLabeler:
    """Loads the model only if the cache lacks a chunk."""

    name: str
    model_directory: Path
    data: TrainingData
    cache_directory: Path

    def label_examples(self, examples: Sequence[Example]) -> np.ndarray:
        """Log-probabilities of `data.output_labels`, with a row for each target."""
        chunk_size = math.ceil(_WORDS_PER_CHUNK * len(examples) / sum(count_example_words(examples)))
        chunks = list(batched(examples, chunk_size))
        return np.concatenate(map_with_progress(self._label_chunk, chunks, f"Labeling with {self.name}"))

    def _label_chunk(self, examples: Sequence[Example]) -> np.ndarray:
        key = [example.words or example.text for example in examples]
        return load_or_compute(self.cache_directory, key, partial(self._predict, examples))

    def _predict(self, examples: Sequence[Example]) -> np.ndarray:
        return self._model.predict_log_probs(examples, self.data.output_labels).astype(np.float32)

    @cached_property
    def _model(self) -> TaskModel | EnsembleModel:
        """In int8 if that is faster on a sample of the dev split, and scores about the same."""
        model = load_task_model(self.model_directory)
        network = getattr(model, "network", None)
        if network is None:
            return model
        from finetune.distillation.quantization import can_quantize, quantize_linear_layers

        if not can_quantize(network):
            return model
        score, seconds = self._evaluate_on_dev_sample(model)
        sample = _sample_examples(self.data.train, _MAX_CALIBRATION_WORDS)
        quantize_linear_layers(network, partial(model.predict_log_probs, sample, self.data.output_labels))
        int8_score, int8_seconds = self._evaluate_on_dev_sample(model)
        uses_int8 = int8_seconds < seconds and int8_score >= score - _MAX_INT8_SCORE_LOSS
        log.info(
            "%s scores %.3f on a dev sample in float32, and %.3f in int8 at %.1f times the speed. Labeling in %s",
            *(self.name, score, int8_score, seconds / int8_seconds),
            "int8" if uses_int8 else "float32",
        )
        return model if uses_int8 else load_task_model(self.model_directory)

    def _evaluate_on_dev_sample(self, model: TaskModel | EnsembleModel) -> tuple[float, float]:
        """The primary metric, and the CPU seconds of prediction."""
        task_type, labels = self.data.task_type, self.data.output_labels
        sample, started_at = _sample_examples(self.data.tasks[0].dev, _MAX_DEV_WORDS), time.process_time()
        log_probs = model.predict_log_probs(sample, labels)
        seconds = time.process_time() - started_at
        _, result = evaluate_log_probs(task_type, labels, sample, log_probs, True)
        return result.metrics[task_type.primary_metric], seconds


def _sample_examples(examples: Sequence[Example], word_count: int) -> Sequence[Example]:
    return examples[:: math.ceil(sum(count_example_words(examples)) / word_count)]
