"""A conditional random field on orthographic and corpus features. The feature strings are part of the stored format."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import pycrfsuite
import regex

from finetune.baselines.capitalization import CapitalizationStats
from finetune.estimator import Estimator
from finetune.inference.base import ModelMetadata, TaskModel
from lugha_core.io.atomic import read_json
from lugha_core.tasks.example import Example
from lugha_core.text.segmentation import CRF_PREFIXED_NAME

type FeatureExtractor = Callable[[Example], list[list[str]]]

_MODEL_FILE, _WORD_COUNTS_FILE = "model.crfsuite", "capitalization.json"
_HYPERPARAMETERS = {"c1": 0.05, "c2": 0.1, "max_iterations": 80, "feature.possible_transitions": True}
_SHAPE_PATTERNS = {
    "x": regex.compile(r"[\p{Ll}\p{Lo}\p{M}]+"),
    "X": regex.compile(r"\p{Lu}+"),
    "d": regex.compile(r"\d+"),
}
_PREFIXED_NAME = regex.compile(CRF_PREFIXED_NAME)


class CrfModel(TaskModel):
    def __init__(self, metadata: ModelMetadata, weights: bytes, stats: CapitalizationStats | None) -> None:
        # CRFsuite detects neither a failed write nor, until it reads past the end, a truncated file.
        if not weights or int.from_bytes(weights[4:8], "little") != len(weights):
            raise OSError(f"{_MODEL_FILE} is truncated; was the disk full?")
        # The tagger points into `weights` without owning the buffer.
        self._weights, self._tagger = weights, pycrfsuite.Tagger()
        self._tagger.open_inmemory(weights)
        self._stats, self._extract_features = stats, _build_feature_extractor(stats)
        # The header's feature count is unset; the feature block starts with the actual count.
        parameter_count = int.from_bytes(weights[56:60], "little")
        super().__init__(metadata, parameters=parameter_count, corpus_statistics=stats is not None)

    def _compute_log_probs(self, examples: Sequence[Example]) -> np.ndarray:
        trained_tags, marginals = set(self._tagger.labels()), []
        tags = [str(column) for column in range(len(self.metadata.outputs))]
        for example in examples:
            self._tagger.set(self._extract_features(example))
            marginals += [
                [self._tagger.marginal(tag, position) if tag in trained_tags else 0 for tag in tags]
                for position in range(example.target_count)
            ]
        return np.log(np.array(marginals).clip(min=1e-12))

    def _save(self, directory: Path) -> None:
        (directory / _MODEL_FILE).write_bytes(self._weights)
        if self._stats:
            (directory / _WORD_COUNTS_FILE).write_bytes(msgspec.json.encode(self._stats.word_counts))

    @classmethod
    def load(cls, metadata: ModelMetadata, directory: Path) -> Self:
        has_stats = metadata.details.get("corpus_statistics")
        stats = CapitalizationStats(read_json(directory / _WORD_COUNTS_FILE)) if has_stats else None
        return cls(metadata, (directory / _MODEL_FILE).read_bytes(), stats)


class CrfEstimator(Estimator):
    def fit(self, seed: int, log_directory: Path | None) -> CrfModel:
        stats = None if self.data.corpus is None else CapitalizationStats.from_sentences(self.data.corpus["text"])
        metadata = replace(self.metadata, details={"corpus_statistics": stats is not None})
        extract_features = _build_feature_extractor(stats)
        trainer = pycrfsuite.Trainer(params=_HYPERPARAMETERS, verbose=False)
        tags = {label: str(column) for column, label in enumerate(self.metadata.outputs)}
        for example in self.data.train:
            trainer.append(extract_features(example), [tags[label] for label in example.labels])
        with tempfile.TemporaryDirectory() as directory:
            trainer.train(str(path := Path(directory, _MODEL_FILE)))
            return CrfModel(metadata, path.read_bytes(), stats)


def extract_orthographic_features(example: Example) -> list[list[str]]:
    words = ["<start>", "<start>", *(example.words or ()), "<end>", "<end>"]
    return [
        [
            *_extract_word_features(word),
            *(item for offset in (-2, -1, 1, 2) for item in _extract_context_features(words[index + offset], offset)),
            "shapes=" + " ".join(map(get_word_shape, words[index - 1 : index + 2])),
        ]
        for index, word in enumerate(words[2:-2], 2)
    ]


def extract_context_free_features(word: str, stats: CapitalizationStats | None) -> list[str]:
    bins, prefixes = _extract_corpus_features(word, stats) if stats else ([], [])
    return _extract_word_features(word) + bins + prefixes


def is_lexical_feature(feature: str) -> bool:
    """Whether the feature holds enough characters to identify a word."""
    name, _, value = feature.partition("=")
    return name in ("word", "part") or (name in ("prefix", "suffix") and len(value) > 3)


def _extract_corpus_features(word: str, stats: CapitalizationStats) -> tuple[list[str], list[str]]:
    bins, prefixes = stats.extract_features(word)
    return [f"{feature} {get_word_shape(word)}" for feature in bins], prefixes


@lru_cache(1 << 17)
def _extract_word_features(word: str) -> list[str]:
    lower = word.lower()
    features = ["bias", f"word={lower}", f"shape={get_word_shape(word)}", f"length={min(len(word), 12)}"]
    features += [f"prefix={lower[:size]}" for size in range(1, min(len(lower), 6))]
    features += [f"suffix={lower[-size:]}" for size in range(1, min(len(lower), 6))]
    features += [f"part={lower[start : start + 4]}" for start in range(min(len(lower), 30) - 3)]
    match = _PREFIXED_NAME.fullmatch(word)
    return features + ([f"before={match[1].lower()}", f"word={match[2].lower()}"] if match else [])


@lru_cache(1 << 18)
def _extract_context_features(word: str, offset: int) -> list[str]:
    lower = word.lower()
    features = [f"word={lower}", f"shape={get_word_shape(word)}"]
    features += [f"prefix={lower[:2]}", f"prefix={lower[:4]}", f"suffix={lower[-3:]}"] if abs(offset) == 1 else []
    return [f"{offset}:{feature}" for feature in features]


@lru_cache(1 << 17)
def get_word_shape(word: str) -> str:
    for symbol, pattern in _SHAPE_PATTERNS.items():
        word = pattern.sub(symbol, word)
    return word


def _build_feature_extractor(stats: CapitalizationStats | None) -> FeatureExtractor:
    """The orthographic features and, with `stats`, the capitalization features of each word and its neighbors."""
    if stats is None:
        return extract_orthographic_features

    @lru_cache(1 << 17)
    def extract_by_offset(word: str) -> list[list[str]]:
        bins, prefixes = _extract_corpus_features(word, stats)
        return [[f"-1:{feature}" for feature in bins], bins + prefixes, [f"1:{feature}" for feature in bins]]

    def extract_features(example: Example) -> list[list[str]]:
        padding: list[list[str]] = [[], [], []]
        padded = [padding, *map(extract_by_offset, example.words or ()), padding]
        return [
            features + padded[index][0] + padded[index + 1][1] + padded[index + 2][2]
            for index, features in enumerate(extract_orthographic_features(example))
        ]

    return extract_features
