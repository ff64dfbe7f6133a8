"""Uncertainty sampling: the texts to label next."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import regex

from finetune.inference.streaming import Prediction, Record, Result, merge_predictions

# Texts are near-duplicates from this Jaccard similarity of their character n-grams.
_MAX_SIMILARITY, _NGRAM_SIZE = 0.6, 4
_MAX_COMPARED_CHARACTERS = 5_000
_HASH_MULTIPLIERS = np.random.default_rng(0).integers(2**64, size=(128, 1), dtype=np.uint64) | np.uint64(1)
_IGNORED_CHARACTERS = regex.compile(r"[^\p{L}\p{M}]+")


class _Candidate(NamedTuple):
    record: Record
    prediction: Prediction
    signature: np.ndarray


def select_least_confident(results: Iterable[Result], count: int) -> Iterator[Result]:
    """Yield at most `count` results by ascending confidence, without near-duplicates and texts that have no letter."""
    candidates: list[_Candidate] = []
    # A spare candidate replaces one that a later, less confident text makes a duplicate.
    capacity, threshold = 2 * count, np.inf
    for record, predictions in results:
        prediction = merge_predictions(predictions)
        if prediction.log_confidence < threshold and (key := _build_key(record.example.text)):
            candidates.append(_Candidate(record, prediction, _compute_minhash(key)))
        if len(candidates) >= 2 * capacity:
            candidates = _select_distinct(candidates, capacity)
            threshold = candidates[-1].prediction.log_confidence if len(candidates) == capacity else np.inf
    return ((candidate.record, iter([candidate.prediction])) for candidate in _select_distinct(candidates, count))


def _select_distinct(candidates: list[_Candidate], count: int) -> list[_Candidate]:
    selected: list[_Candidate] = []
    signatures = np.empty((min(count, len(candidates)), len(_HASH_MULTIPLIERS)), np.uint32)
    for candidate in sorted(candidates, key=lambda candidate: candidate.prediction.log_confidence):
        match_counts = (signatures[: len(selected)] == candidate.signature).sum(1)
        if len(selected) < count and (match_counts < _MAX_SIMILARITY * len(_HASH_MULTIPLIERS)).all():
            signatures[len(selected)] = candidate.signature
            selected.append(candidate)
    return selected


def _build_key(text: str) -> str:
    return _IGNORED_CHARACTERS.sub("", unicodedata.normalize("NFKC", text[:_MAX_COMPARED_CHARACTERS]).casefold())


def _compute_minhash(key: str) -> np.ndarray:
    codes = np.frombuffer(key.ljust(_NGRAM_SIZE).encode("utf-32-le"), np.uint32)
    hashes = np.lib.stride_tricks.sliding_window_view(codes, _NGRAM_SIZE) @ _HASH_MULTIPLIERS[:_NGRAM_SIZE, 0]
    return ((hashes ^ hashes >> 32) * _HASH_MULTIPLIERS >> 32).min(1).astype(np.uint32)
