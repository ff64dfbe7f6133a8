"""The entry point of `lugha predict`."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import regex

from finetune.inference.base import METADATA_FILE
from finetune.inference.loading import load_task_model
from finetune.inference.segmentation import load_segmenter
from finetune.inference.sentences import build_sentences
from finetune.inference.streaming import Prediction, Record, Result, merge_predictions, predict_stream
from lugha_core.errors import UserError
from lugha_core.runs.output_directory import require_finished
from lugha_core.runs.progress import log
from lugha_core.tasks.base import Span
from lugha_core.tasks.example import Example
from lugha_core.text.unspaced import UNSPACED_CHARACTER
from lugha_core.text.word_segmenter import remove_invisible_characters

_VISIBLE_CHARACTER = regex.compile(r"[^\s\p{Cc}\p{Cf}]")
_UNSPACED_PHRASE = regex.compile(f"{UNSPACED_CHARACTER}{{12}}", regex.VERSION1)


class Predictor:
    """Normalizes, pools and decodes exactly as in evaluation."""

    def __init__(self, model: str | Path, backbone: str | None = None) -> None:
        """`backbone` is the new location of an adapter's encoder, if it has moved."""
        directory = Path(model).expanduser()
        if (directory / "model" / METADATA_FILE).exists():
            require_finished(directory)
            directory /= "model"
        self._model, self._arguments = load_task_model(directory, backbone), (directory, backbone)
        self.metadata, self._segmenter = self._model.metadata, load_segmenter(directory)
        self._task_type, self._has_warned = self.metadata.task_type, False

    def predict(self, inputs: Iterable[str | tuple[str, str] | Example]) -> Iterator[dict[str, Any]]:
        """Yield one result for each input, in order. Character offsets refer to the text before normalization."""
        records = (Record(self._parse_input(item)) for item in ([inputs] if isinstance(inputs, str) else inputs))
        for record, predictions in self.predict_records(records):
            yield record.example.get_text_fields() | merge_predictions(predictions).fields

    def predict_records(
        self, records: Iterable[Record | None], worker_count: int = 1, flush_output: Callable[[], None] = lambda: None
    ) -> Iterator[Result]:
        """See `predict_stream`."""
        worker_count = 1 if self._model.is_multithreaded else worker_count
        return predict_stream(records, self._predict_batch, self._task_type.is_word_level, worker_count, flush_output)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process loads the model from its files, once."""
        return _load_cached_predictor, self._arguments

    def _predict_batch(self, items: list[Example]) -> list[Prediction]:
        located = [(item, self._split_input(item)) for item in map(self._parse_input, items)]
        predictions = self._predict_labels([example for _, parts in located for _, example in parts])

        def format_part(item: Example, offsets: list[Span]) -> Prediction:
            labels, confidences, log_confidence = next(predictions) if offsets else ([], [], 0.0)
            labels = self._task_type.keep_input_annotations(item, labels, self.metadata.labels)
            fields = self._task_type.format_prediction(item.text, offsets, labels, confidences)
            return Prediction(fields, log_confidence)

        return [
            merge_predictions(format_part(item, offsets) for offsets, _ in parts or [([], item)])
            for item, parts in located
        ]

    def _parse_input(self, item: str | tuple[str, str] | Example) -> Example:
        if not isinstance(item, Example | str | tuple | list):
            raise UserError(f"each input must be a string or a pair of strings, not {item!r:.60}")
        if not isinstance(item, Example):
            item = Example(item, ()) if isinstance(item, str) else Example.from_pair(*item, ())
        if (item.pair is not None) != self._task_type.is_pair:
            expected = "a pair of texts" if self._task_type.is_pair else "one text"
            raise UserError(f"a {self._task_type.name} model needs {expected} for each input, not {item.text[:60]!r}")
        return item

    def _predict_labels(self, examples: Sequence[Example]) -> Iterator[tuple[list[Any], list[float], float]]:
        """Yield each example's labels, their probabilities, and the log-probability that all are correct."""
        labels, constrained = self.metadata.labels, self.metadata.settings.decoding == "valid"
        log_probs = self._model.predict_log_probs(examples, labels)
        decoded = self._task_type.decode_examples(log_probs, examples, labels, constrained)
        probabilities = self._task_type.compute_confidences(log_probs, decoded, labels)
        if self._task_type.is_multilabel:  # The absence of a label is a prediction too.
            totals = np.log(0.5 + np.abs(np.exp(log_probs) - 0.5)).sum(1)
        else:
            totals = np.add.reduceat(np.log(probabilities.clip(min=1e-30)), np.cumsum([0, *map(len, decoded[:-1])]))
        confidences = iter(probabilities.round(4).tolist())
        for row, total in zip(decoded, totals.tolist(), strict=True):
            yield row, list(itertools.islice(confidences, len(row))), total

    def _split_input(self, item: Example) -> list[tuple[list[Span], Example]]:
        """The model's inputs, with their targets' offsets: none for a blank text, and several only for a parser."""
        offsets = self._find_target_offsets(item)
        if self._task_type.has_trees and not item.words:
            return list(build_sentences(item.text, offsets, self._segmenter.multiword_tokens))
        return [(offsets, self._build_example(item, offsets))] if offsets else []

    def _find_target_offsets(self, item: Example) -> list[Span]:
        if not self._task_type.is_word_level:
            return [(0, len(item.text))] if _VISIBLE_CHARACTER.search(item.text) else []
        if item.words:
            starts = itertools.accumulate((len(word) + 1 for word in item.words), initial=0)
            return [(start, start + len(word)) for start, word in zip(starts, item.words, strict=False)]
        if not (self._segmenter.lexicon or self._has_warned or item.text.isascii()) and _UNSPACED_PHRASE.search(
            item.text
        ):
            self._has_warned = True
            log.warning(
                "The model has no word segmentation for a script without spaces, so it labels whole phrases; "
                "separate the words with spaces, or fine-tune it again on text in that script"
            )
        return self._segmenter.find_word_offsets(item.text)

    def _build_example(self, item: Example, offsets: list[Span]) -> Example:
        if self._task_type.is_word_level:
            if item.words:
                return Example.from_words(item.words, ())
            words = [item.text[start:end] for start, end in offsets]
            return Example.from_words(words if item.text.isprintable() else map(remove_invisible_characters, words), ())
        return item.map_text(str.strip) if item.pair else Example(item.text.strip(), ())


@cache
def _load_cached_predictor(model: Path, backbone: str | None) -> Predictor:
    return Predictor(model, backbone)
