"""Length-grouped training batches."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from finetune.inference.encoding import EncodedExample, Window

_BATCHES_PER_SORTED_GROUP = 16
_ROW_MULTIPLE = 16
_LENGTH_BUCKETS = (16, 32, 48, 64, 96, 128, 192, 256, 384)


def get_example_shape(example: EncodedExample) -> tuple[int, int]:
    """The number of windows, and the length of the longest."""
    return len(example[0]), max(len(window.input_ids) for window in example[0])


def make_length_grouped_batches(
    examples: Sequence[EncodedExample], batch_size: int, rng: np.random.Generator
) -> list[tuple[EncodedExample, ...]]:
    lengths = np.array([get_example_shape(example)[1] for example in examples])
    return [tuple(examples[index] for index in batch) for batch in group_by_length(lengths, batch_size, rng)]


def group_by_length(lengths: np.ndarray, batch_size: int, rng: np.random.Generator) -> list[list[int]]:
    """Batches of indices with similar `lengths`, which need little padding, in random order."""
    batches = [
        list(batch)
        for group in itertools.batched(rng.permutation(len(lengths)).tolist(), batch_size * _BATCHES_PER_SORTED_GROUP)
        for batch in itertools.batched(sorted(group, key=lengths.__getitem__), batch_size)
    ]
    return [batches[index] for index in rng.permutation(len(batches)).tolist()]


def get_bucket_shape(windows: Sequence[Window], max_length: int) -> tuple[int, int]:
    """One of a few padded shapes, since each shape needs its own CUDA graph."""
    length = max(len(window.input_ids) for window in windows)
    bucket = min([max_length, *(bucket for bucket in _LENGTH_BUCKETS if bucket >= length)])
    return _ROW_MULTIPLE * math.ceil(len(windows) / _ROW_MULTIPLE), bucket
