"""Classifies lines as in or outside the language of the trusted text, or else the corpus's dominant language.

A line's gain is its log-likelihood under a character 5-gram model minus that under letter frequencies. Its score is
that gain as a fraction of the gain on held-out text, which makes one threshold valid for every language and script.
"""

from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from cleaning.language_id.ngram_model import NgramModel
from cleaning.language_id.word_arrays import TABLE_BITS, WordArrays, get_hash_buckets
from lugha_core.errors import UserError
from lugha_core.io.hashing import hash_texts
from lugha_core.text.normalization import normalize_unicode
from lugha_core.text.segmentation import split_sentences

_MIN_SCORE = 0.35
# Adaptation needs a higher score, or the model would drift toward a related language.
_MIN_ADAPTATION_SCORE, _ADAPTATION_ROUNDS = 0.55, 2
# A long line is scored in full only if a sample of it is below this score.
_MIN_SAMPLE_SCORE, _MAX_UNSAMPLED_LENGTH, _WINDOW_COUNT, _WINDOW_LENGTH = 0.65, 140, 4, 24
# Corpus lines below this score are negative examples for the borderline ones.
_MAX_FOREIGN_SCORE = 0.2
# For names and loanwords, capitalized words have a low weight and each word's loss is clipped.
_CAPITALIZED_WEIGHT, _LINE_INITIAL_WEIGHT, _MIN_GAIN_PER_LETTER = 0.05, 0.5, -0.7
# A model of little text has a small, noisy gain. This floor, in nats, keeps its threshold from tightening.
_MIN_GAIN_SCALE = 1.4
_MIN_CHARACTERS, _MAX_CHARACTERS = 10_000, 1_000_000
_MIN_TRUSTED_CHARACTERS, _SUFFICIENT_TRUSTED_CHARACTERS = 2_000, 300_000
_TRUSTED_OUTLIER_FRACTION, _CORPUS_OUTLIER_FRACTION = 0.08, 0.6
_MIN_LOG_LIKELIHOOD_RATIO, _MAX_FALSE_REJECTION_RATE = 2.0, 0.06


class ContrastiveModel(NamedTuple):
    """A likelihood-ratio test between two models that were trained on equal amounts of text."""

    target: NgramModel
    negative: NgramModel
    max_score: float
    """Lines with a higher score are not tested."""

    def predict_foreign(self, words: WordArrays) -> np.ndarray:
        log_ratios = (self.negative.predict_log_probs(words) - self.target.predict_log_probs(words)).clip(-6, 6)
        return words.sum_by_line(log_ratios * _compute_case_weights(words)) > _MIN_LOG_LIKELIHOOD_RATIO


class LanguageIdentifier:
    def __init__(self, sentences: list[str]) -> None:
        split_index = len(sentences) // 10
        self.sentences, self._held_out = sentences[split_index:], WordArrays.from_lines(sentences[: split_index + 1])
        self._contrastive_models: list[ContrastiveModel] = []
        self._model = NgramModel(self.sentences)
        self._min_gain = _MIN_GAIN_PER_LETTER
        gains, weights = self._compute_gains(self._held_out)
        self._mean_gain = gains.sum() / weights.sum()
        self._min_gain = min(_MIN_GAIN_PER_LETTER, self._mean_gain - _MIN_GAIN_SCALE)

    @classmethod
    def fit(cls, trusted_documents: pl.Series, corpus_documents: pl.Series) -> Self | None:
        """Train on the trusted text and adapt to the corpus. Return None if there is too little text."""
        trusted, corpus = _extract_sentences(trusted_documents), _extract_sentences(corpus_documents)
        if len(trusted_documents) and not trusted:
            raise UserError("there are no words in the trusted text")
        if _count_characters(trusted + corpus) < _MIN_CHARACTERS:
            return None
        if _count_characters(trusted) < _MIN_TRUSTED_CHARACTERS:
            identifier = cls(_remove_outliers(corpus, _CORPUS_OUTLIER_FRACTION, reference=trusted or corpus))
            if trusted and not identifier.predict_mask(trusted).any():
                raise UserError("the trusted text is short, and nothing in the corpus is like it; provide more of it")
        else:
            identifier = cls(trusted := _remove_outliers(trusted, _TRUSTED_OUTLIER_FRACTION, reference=trusted))
        should_adapt = corpus and _count_characters(trusted) < _SUFFICIENT_TRUSTED_CHARACTERS
        for _ in range(_ADAPTATION_ROUNDS if should_adapt else 0):
            if sentences := [*trusted, *compress(corpus, identifier._score_lines(corpus) > _MIN_ADAPTATION_SCORE)]:
                identifier = cls(_truncate_sentences(_shuffle_unique(sentences), _MAX_CHARACTERS))
        foreign = list(compress(corpus, identifier._score_lines(corpus) < _MAX_FOREIGN_SCORE))
        if _count_characters(foreign) > 2 * _MIN_CHARACTERS:
            identifier.add_negative_language(foreign, max_score=_MIN_ADAPTATION_SCORE)
        return identifier

    @classmethod
    def measure_coverage(cls, corpus_documents: pl.Series, documents: pl.Series) -> float:
        """The fraction of `documents`, by length, that a model of the whole corpus accepts; 1 with too little text."""
        corpus, sentences = _extract_sentences(corpus_documents), _extract_sentences(documents)
        if _count_characters(corpus) < _MIN_CHARACTERS or not sentences:
            return 1.0
        return float(np.average(cls(corpus).predict_mask(sentences), weights=list(map(len, sentences))))

    def add_negative_language(self, sentences: list[str], max_score: float = np.inf) -> bool:
        """Also reject lines that are likelier under a model of `sentences`. Return False if it is the same language."""
        character_count = min(_count_characters(self.sentences), _count_characters(sentences))
        target, negative = (_truncate_sentences(texts, character_count) for texts in (self.sentences, sentences))
        model = ContrastiveModel(NgramModel(target), NgramModel(negative), max_score)
        if model.predict_foreign(self._held_out).mean() > _MAX_FALSE_REJECTION_RATE:
            return False
        self._contrastive_models.append(model)
        return True

    def predict_mask(self, lines: list[str]) -> np.ndarray:
        """Return True for each line in the target language."""
        scores = self._score_lines(list(map(_sample_line, lines)))
        is_uncertain = (scores < _MIN_SAMPLE_SCORE) & (np.array(list(map(len, lines))) > _MAX_UNSAMPLED_LENGTH)
        scores[is_uncertain] = self._score_lines(list(compress(lines, is_uncertain)))
        mask = scores > _MIN_SCORE
        for model in self._contrastive_models:
            is_tested = mask & (scores < model.max_score)
            mask[is_tested] = ~model.predict_foreign(WordArrays.from_lines(list(compress(lines, is_tested))))
        return mask

    def _score_lines(self, lines: list[str]) -> np.ndarray:
        gains, weights = self._compute_gains(WordArrays.from_lines(lines))
        deficits = self._mean_gain - gains / np.maximum(weights, 1e-9)
        return np.where(weights > 0, 1 - deficits / max(self._mean_gain, _MIN_GAIN_SCALE), 0)

    def _compute_gains(self, words: WordArrays) -> tuple[np.ndarray, np.ndarray]:
        """Return each line's weighted sum of gains per letter, and its sum of weights."""
        gains = self._model.predict_log_probs(words) / words.lengths - self._model.mean_unigram_log_prob
        weights = np.sqrt(words.lengths) * _compute_case_weights(words)  # Short words are more informative per letter.
        return words.sum_by_line(weights * gains.clip(min=self._min_gain)), words.sum_by_line(weights)


def _sample_line(line: str) -> str:
    """Evenly spaced windows of a long line, from its start to its end."""
    if len(line) <= _MAX_UNSAMPLED_LENGTH:
        return line
    starts = range(0, len(line) - _WINDOW_LENGTH + 1, (len(line) - _WINDOW_LENGTH) // (_WINDOW_COUNT - 1))
    return " ".join([line[start : start + _WINDOW_LENGTH] for start in starts])


def _compute_case_weights(words: WordArrays) -> np.ndarray:
    is_line_initial = np.diff(words.line_indices, prepend=-1) != 0
    return np.where(words.is_capitalized, np.where(is_line_initial, _LINE_INITIAL_WEIGHT, _CAPITALIZED_WEIGHT), 1.0)


def _remove_outliers(sentences: list[str], outlier_fraction: float, reference: list[str]) -> list[str]:
    """Drop the sentences whose 4-grams are rarest in `reference`. Iterating converges on its dominant language."""
    words = WordArrays.from_lines(sentences)
    buckets, weights = get_hash_buckets(words.ngrams[3]), _compute_case_weights(words)
    for _ in range(3):
        counts = np.bincount(get_hash_buckets(WordArrays.from_lines(reference).ngrams[3]), minlength=1 << TABLE_BITS)
        scores = words.sum_by_line(words.sum_by_word(np.log1p(counts)[buckets]) * weights)
        scores /= words.sum_by_line(words.lengths * weights)
        reference = list(compress(sentences, scores >= np.quantile(scores, outlier_fraction)))
    return _truncate_sentences(reference, _MAX_CHARACTERS)


def _extract_sentences(documents: pl.Series) -> list[str]:
    sentences = split_sentences(normalize_unicode(documents)).explode().str.strip_chars()
    sentences = sentences.filter(sentences.str.contains(r"\p{L}"))
    return _truncate_sentences(_shuffle_unique(sentences.to_list()), 2 * _MAX_CHARACTERS)


def _shuffle_unique(sentences: list[str]) -> list[str]:
    """Duplicates would inflate the gain on held-out text."""
    unique = pl.Series(sentences, dtype=pl.String).unique()
    return unique.gather(hash_texts(unique).arg_sort()).to_list()


def _truncate_sentences(sentences: list[str], character_count: int) -> list[str]:
    return sentences[: 1 + int(np.searchsorted(np.cumsum([len(text) for text in sentences]), character_count))]


def _count_characters(sentences: list[str]) -> int:
    return sum(map(len, sentences))
