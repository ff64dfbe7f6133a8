"""Examples as windows of tokens that fit the model, and batches of those.

A target is what gets one prediction: a word or a text. Targets are numbered through the split, and each window says
which of its outputs score which target, so tagging and classification share everything after this.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from finetune.settings import FinetuneSettings
from lugha_core.tasks.example import Example
from lugha_core.tokenization.backend import encode_texts, get_backend_tokenizer
from lugha_core.tokenization.flota import Flota
from lugha_core.tokenization.vocabulary_editing import remove_added_words

_MAX_CACHE_SIZE = 500_000
# About 100,000 words. Unlike training, prediction does not return to its texts.
INFERENCE_CACHE_CHARACTERS = 1_000_000
# WordPiece reads a longer word as one unknown token, so the text beyond this bound would be truncated anyway.
_MAX_CHARACTERS_PER_TOKEN = 100


@dataclass(frozen=True)
class Window:
    input_ids: list[int]
    target_ids: list[int]
    """For each of the model's outputs, the target that it scores, or -1."""


EncodedExample = tuple[list[Window], ...]
"""An example's windows in each *view*: under the tokenizer and, for two-view training, without its added words."""


class FinetuneBatch(NamedTuple):
    """NumPy arrays or tensors."""

    input_ids: Any
    attention_mask: Any
    target_ids: Any
    """The distinct targets in the batch, then any padding as -1."""
    target_indices: Any
    """For each output, flattened, its target's index in `target_ids`; their length if it scores none."""


class ExampleEncoder:
    """Caches the tokens of each word or text, so that a task is tokenized once for all epochs and seeds."""

    def __init__(self, tokenizer: Any, max_length: int, settings: FinetuneSettings, isolate_words: bool = False):
        self.tokenizer, self.max_length, self.max_text_tokens = tokenizer, max_length, settings.max_pieces
        self._scores_every_subword, self._isolate_words = settings.pieces == "mean", isolate_words
        self._special_ids, self._unknown_id = (tokenizer.cls_token_id, tokenizer.sep_token_id), tokenizer.unk_token_id
        backend = get_backend_tokenizer(tokenizer)
        flota = settings.flota and Flota(backend, self._unknown_id, settings.flota, settings.flota_strict).encode
        self._views: list[Callable[[list[str]], list[list[int]]]] = [flota or partial(encode_texts, backend)]
        self._views += [partial(encode_texts, remove_added_words(tokenizer))] if settings.two_view else []
        self._caches: list[dict[str, list[int]]] = [{} for _ in self._views]
        self.view_count, self.max_cache_characters, self._cache_characters = len(self._views), math.inf, 0

    def encode_examples(self, examples: Sequence[Example]) -> list[EncodedExample]:
        return list(zip(*(self._encode_view(examples, view) for view in range(self.view_count)), strict=True))

    def _encode_view(self, examples: Sequence[Example], view: int) -> list[list[Window]]:
        capacity = self.max_length - 2
        if examples[0].pair:
            texts = {text for example in examples for text in example.pair or ()}
            tokens = self._tokenize(texts, view, "", self.max_text_tokens)
            pairs = ([tokens[text] for text in example.pair or ()] for example in examples)
            return [[self._build_pair_window(first, second, index)] for index, (first, second) in enumerate(pairs)]
        if examples[0].words is None:
            tokens = self._tokenize({example.text for example in examples}, view, "", self.max_text_tokens)
            return [
                [self._build_window(ids[span], [target_id]) for span in _split_evenly([1] * len(ids), capacity)]
                for target_id, ids in enumerate(tokens[example.text] for example in examples)
            ]
        # The space makes a word's first token a word start in every kind of tokenizer.
        tokens = self._tokenize({word for example in examples for word in example.words or ()}, view, " ", capacity)
        counter = itertools.count()
        return [list(self._window_words([tokens[word] for word in item.words or ()], counter)) for item in examples]

    def _window_words(self, words: list[list[int]], counter: Iterator[int]) -> Iterator[Window]:
        single_words = (slice(index, index + 1) for index in range(len(words)))
        for span in single_words if self._isolate_words else _split_evenly(list(map(len, words)), self.max_length - 2):
            target_ids = []
            for ids, target_id in zip(words[span], counter, strict=False):
                target_ids += [target_id] + [target_id if self._scores_every_subword else -1] * (len(ids) - 1)
            yield self._build_window(list(itertools.chain(*words[span])), [-1, *target_ids, -1])

    def _tokenize(self, texts: set[str], view: int, prefix: str, max_tokens: int | None) -> dict[str, list[int]]:
        cache = self._caches[view]
        if len(cache) > _MAX_CACHE_SIZE or self._cache_characters > self.max_cache_characters:
            self._cache_characters = 0
            for view_cache in self._caches:
                view_cache.clear()
        uncached, end = list(texts.difference(cache)), max_tokens and max_tokens * _MAX_CHARACTERS_PER_TOKEN
        self._cache_characters += sum(map(len, uncached))
        for text, ids in zip(uncached, self._views[view]([prefix + text[:end] for text in uncached]), strict=True):
            cache[text] = ids[:max_tokens] or [self._unknown_id]  # Some characters yield no token.
        return cache

    @cached_property
    def _pair_separator_ids(self) -> list[int]:
        """RoBERTa's template puts two separators between the texts, and BERT's one."""
        return [self._special_ids[1]] * max(1, self.tokenizer.num_special_tokens_to_add(pair=True) - 2)

    def _build_pair_window(self, first: list[int], second: list[int], target_id: int) -> Window:
        """Both texts must share one window, so the longer is truncated, as by transformers' `longest_first`."""
        separator = self._pair_separator_ids
        capacity = min(self.max_length - 2 - len(separator), self.max_text_tokens or self.max_length)
        half = (capacity + (len(first) > len(second))) // 2
        first = first[: max(half, capacity - len(second))]
        return self._build_window([*first, *separator, *second[: capacity - len(first)]], [target_id])

    def _build_window(self, token_ids: list[int], target_ids: list[int]) -> Window:
        return Window([self._special_ids[0], *token_ids, self._special_ids[1]], target_ids)


def _split_evenly(lengths: list[int], capacity: int) -> Iterator[slice]:
    """Spans that fit `capacity` and are about equal, so that no last word is left without context."""
    target_length = sum(lengths) / (span_count := math.ceil(sum(lengths) / capacity))
    start = span_length = 0
    for index, length in enumerate(lengths if span_count > 1 else ()):
        if span_length >= target_length or span_length + length > capacity:
            yield slice(start, index)
            start, span_length = index, 0
        span_length += length
    yield slice(start, len(lengths))


def batch_by_token_budget[Item](
    items: Sequence[Item], max_tokens: int, get_shape: Callable[[Item], tuple[int, int]]
) -> Iterator[list[Item]]:
    """Groups of at most `max_tokens` once padded. `items` are sorted by length; a shape is (rows, length)."""
    group: list[Item] = []
    total_rows = 0
    for item in items:
        row_count, length = get_shape(item)
        if group and (total_rows + row_count) * length > max_tokens:
            yield group
            group, total_rows = [], 0
        group.append(item)
        total_rows += row_count
    yield group


def batch_by_length(windows: Sequence[Window], max_tokens: int) -> Iterator[tuple[Sequence[int], np.ndarray]]:
    """Yield the indices and the `input_ids` of equally long windows. Without padding, batching changes no result."""
    indices_by_length = defaultdict(list)
    for index, window in enumerate(windows):
        indices_by_length[len(window.input_ids)].append(index)
    for length, indices in indices_by_length.items():
        for batch in itertools.batched(
            indices, math.ceil(len(indices) / math.ceil(len(indices) * length / max_tokens))
        ):
            yield batch, np.array([windows[index].input_ids for index in batch], np.int64)


def compute_target_outputs(
    run_network: Callable[[np.ndarray], np.ndarray], examples: Sequence[EncodedExample], max_tokens: int
) -> np.ndarray:
    """One row for each target: the mean of the outputs that score it, summed over views."""
    means = []
    for view in zip(*examples, strict=True):
        windows = [window for example in view for window in example]
        outputs: dict[int, np.ndarray] = {}
        for indices, input_ids in batch_by_length(windows, max_tokens):
            batch_outputs = run_network(input_ids)
            outputs.update(zip(indices, batch_outputs.reshape(len(indices), -1, batch_outputs.shape[-1]), strict=True))
        target_ids = np.fromiter(itertools.chain.from_iterable(window.target_ids for window in windows), int)
        rows = np.concatenate([outputs[index] for index in range(len(windows))])[target_ids >= 0]
        counts = np.bincount(target_ids[target_ids >= 0])  # A target's outputs are adjacent.
        means.append(np.add.reduceat(rows, counts.cumsum() - counts) / counts[:, None].astype(np.float32))
    return np.sum(means, axis=0)


def collate_windows(windows: Sequence[Window], pad_id: int, shape: tuple[int, int] | None = None) -> FinetuneBatch:
    """With a `shape`, it alone determines the shapes of all four arrays."""
    row_count, length = shape or (len(windows), max(len(window.input_ids) for window in windows))
    input_ids, lengths = np.full((row_count, length), pad_id), np.ones(row_count, int)  # An empty row would give NaN.
    output_targets = np.full((row_count, length if len(windows[0].target_ids) > 1 else 1), -1)
    for row, window in enumerate(windows):
        lengths[row] = len(window.input_ids)
        input_ids[row, : len(window.input_ids)] = window.input_ids
        output_targets[row, : len(window.target_ids)] = window.target_ids
    is_scored = output_targets.ravel() >= 0
    target_ids, scored_indices = np.unique(output_targets.ravel()[is_scored], return_inverse=True)
    if shape:
        target_ids = np.concatenate([target_ids, np.full(len(is_scored) - len(target_ids), -1)])
    target_indices = np.full(len(is_scored), len(target_ids))
    target_indices[is_scored] = scored_indices
    return FinetuneBatch(input_ids, np.arange(length) < lengths[:, None], target_ids, target_indices)
