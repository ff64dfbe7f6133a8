"""Prediction over a stream of any length in bounded memory: long texts as segments, batches, and worker processes."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import regex

from lugha_core.tasks.example import Example

_MAX_SEGMENT_CHARACTERS = 20_000
# The first batches are small, so that the first result comes early.
_MIN_BATCH_CHARACTERS, _MAX_BATCH_CHARACTERS = 4_000, 128_000
# The memory that a result takes besides its text.
_CHARACTERS_PER_RECORD = 32
# Shorter input is finished before worker processes would have started.
_SERIAL_BATCH_COUNT = 8
_CRASH_MESSAGE = "a worker process was killed, perhaps for lack of memory; try --workers 1"
# In order of preference: a line end, a sentence end, a space, punctuation, and a position between graphemes.
_SEGMENT_ENDS = [
    regex.compile(f"(?r){pattern}")
    for pattern in (r"\n", r"\p{Sentence_Terminal}\s", r"\s", r"\p{P}", r"(?=[^\p{M}\p{Cf}])")
]


@dataclass(frozen=True)
class Record:
    """One input text."""

    example: Example
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The input's other fields, such as `id`, which are copied to the output."""


class Prediction(NamedTuple):
    fields: dict[str, Any]
    """The result of `TaskType.format_prediction`."""
    log_confidence: float
    """The log-probability that all of the labels are correct."""
    is_last: bool = True
    """No further segment of the same text follows."""


type Result = tuple[Record, Iterator[Prediction]]
"""A text has a prediction for each of its segments, which must be consumed before the next result."""
type PredictBatch = Callable[[list[Example]], list[Prediction]]


class _Segment(NamedTuple):
    record: Record
    example: Example
    offset: int
    is_last: bool


def predict_stream(
    records: Iterable[Record | None],
    predict_batch: PredictBatch,
    splits_texts: bool,
    worker_count: int = 1,
    flush_output: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """Yield results in order. None in `records` means that the input is idle, so all pending results are due.

    With several workers, `predict_batch` must be picklable.
    """

    def iterate_predictions() -> Iterator[tuple[Record, Prediction]]:
        for batch, predictions in _map_batches(predict_batch, _make_batches(records, splits_texts), worker_count):
            for segment, prediction in zip(batch, predictions, strict=True):
                yield segment.record, _locate_prediction(prediction, segment)
            flush_output()

    def iterate_segments(prediction: Prediction) -> Iterator[Prediction]:
        yield prediction
        while not prediction.is_last:
            yield (prediction := next(predictions)[1])

    predictions = iterate_predictions()
    return ((record, iterate_segments(first)) for record, first in predictions)


def merge_predictions(predictions: Iterator[Prediction]) -> Prediction:
    """Join the predictions for one text's segments. Only word-level results, which are lists, have several."""
    fields, log_confidence, _ = next(predictions)
    for prediction in predictions:
        log_confidence += prediction.log_confidence
        for key, items in prediction.fields.items():
            fields[key] += items
    return Prediction(fields, log_confidence)


def _split_record(record: Record, splits_texts: bool) -> Iterator[_Segment]:
    example, text, start = record.example, record.example.text, 0
    while splits_texts and not example.words and len(text) - start > _MAX_SEGMENT_CHARACTERS:
        limit = start + _MAX_SEGMENT_CHARACTERS
        matches = (pattern.search(text, limit - _MAX_SEGMENT_CHARACTERS // 2, limit) for pattern in _SEGMENT_ENDS)
        end = next((match.end() for match in matches if match), limit)
        yield _Segment(record, Example(text[start:end], ()), start, False)
        start = end
    yield _Segment(record, Example(text[start:], ()) if start else example, start, True)


def _locate_prediction(prediction: Prediction, segment: _Segment) -> Prediction:
    """Make the offsets refer to the whole text."""
    for span in itertools.chain(*prediction.fields.values()) if segment.offset else ():
        span["start"] += segment.offset
        span["end"] += segment.offset
    return prediction if segment.is_last else prediction._replace(is_last=False)


def _make_batches(records: Iterable[Record | None], splits_texts: bool) -> Iterator[list[_Segment]]:
    """An empty batch follows whenever the input is idle."""
    batch: list[_Segment] = []
    size, max_size = 0, _MIN_BATCH_CHARACTERS
    for record in records:
        for segment in _split_record(record, splits_texts) if record else [None]:
            if segment:
                batch.append(segment)
                size += len(segment.example.text) + _CHARACTERS_PER_RECORD
            if batch and (size >= max_size or not segment):
                yield batch
                batch, size, max_size = [], 0, min(2 * max_size, _MAX_BATCH_CHARACTERS)
        if not record:
            yield []
    if batch:
        yield batch


def _map_batches(
    predict_batch: PredictBatch, batches: Iterable[list[_Segment]], worker_count: int
) -> Iterator[tuple[list[_Segment], list[Prediction]]]:
    pending: deque[tuple[list[_Segment], Any]] = deque()
    pool, serial_count = None, _SERIAL_BATCH_COUNT if worker_count > 1 else math.inf
    with ExitStack() as stack:
        busy_count = 0  # Batches since the input was last idle.
        for batch in itertools.chain(batches, [[]]):
            examples, busy_count = [segment.example for segment in batch], busy_count + 1 if batch else 0
            if busy_count > serial_count and not pool:
                from lugha_core.runs.workers import open_worker_pool

                pool = stack.enter_context(open_worker_pool(worker_count, 1, lambda: _CRASH_MESSAGE))
            if batch and pool:
                pending.append((batch, pool.submit(predict_batch, examples)))
            elif batch:
                yield batch, predict_batch(examples)
            while len(pending) > (2 * worker_count if batch else 0):
                finished_batch, future = pending.popleft()
                yield finished_batch, future.result()
