"""A linear text classifier, expressed as a logit for each word and class.

A few hundred texts cover few words, so the features are shared between words: character n-grams, and latent topics of
the corpus, both of a word's tokens and of the passages in which its n-grams occur.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import norm
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.extmath import randomized_svd

from lugha_core.text.segmentation import split_words

_NGRAM_SIZES, _MIN_TOPICAL_NGRAM_SIZE = (3, 4, 5, 6), 4
_TOPIC_COUNT = 200
_TOPICS_PER_CHUNK = 25  # Bounds the memory of the (n-gram, topic) product.
# Relative to the n-gram features.
_TOKEN_TOPIC_WEIGHT, _NGRAM_TOPIC_WEIGHT = 0.25, 0.35
_NGRAM_COUNT_SMOOTHING = 10
_L2_PENALTY = 1.0


@dataclass(frozen=True)
class WordCounts:
    """The matrices have a column for each of `words`."""

    words: pl.Series
    labeled: sparse.csr_array
    unlabeled: sparse.csr_array

    @classmethod
    def from_texts(cls, labeled: pl.Series, unlabeled: pl.Series) -> Self:
        rows = split_words(pl.concat([labeled, unlabeled])).to_frame("word").with_row_index().explode("word")
        rows = rows.drop_nulls()
        words = rows["word"].unique().sort()
        columns = rows["word"].cast(pl.Enum(words)).to_physical()
        counts = count_pairs(rows["index"], columns, (len(labeled) + len(unlabeled), len(words)))
        return cls(words, counts[: len(labeled)], counts[len(labeled) :])


@dataclass(frozen=True)
class RidgeTargets:
    """A row of centered class scores, and a weight, for each labeled text."""

    scores: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_classes(cls, classes: Sequence[int]) -> Self:
        """Classes count equally."""
        one_hot = np.eye(max(classes) + 1, dtype=np.float32)[list(classes)]
        return cls(one_hot - one_hot.mean(1, keepdims=True), compute_sample_weight("balanced", classes))

    def append_probabilities(self, probabilities: np.ndarray) -> "RidgeTargets":
        """Each class is centered, since a corpus has other class frequencies than the task."""
        scores = (probabilities - probabilities.mean(0)).astype(np.float32)
        return RidgeTargets(np.vstack([self.scores, scores]), np.append(self.weights, np.ones(len(scores))))


def count_pairs(rows: ArrayLike, columns: ArrayLike, shape: tuple[int, int]) -> sparse.csr_array:
    coordinates = np.asarray(rows, np.int32), np.asarray(columns, np.int32)
    return sparse.csr_array((np.ones(len(coordinates[0]), np.float32), coordinates), shape=shape)


def fit_word_logits(
    counts: WordCounts, targets: RidgeTargets, word_tokens: sparse.csr_array, token_texts: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The logits of each word and of each token, with a column for each class.

    `word_tokens` counts the tokens of each word. A word-initial one of `token_texts` starts with a space.
    """
    texts = sparse.vstack([counts.labeled, counts.unlabeled], "csr")
    ngrams, sizes = _count_ngrams(pl.concat([" " + counts.words + " ", pl.Series(token_texts)]))
    word_ngrams, occurrences = ngrams[: len(counts.words)], (texts > 0).astype(np.float32)
    frequencies = occurrences.sum(0) @ word_ngrams
    idf = np.log((texts.shape[0] + 1) / (frequencies.clip(max=texts.shape[0]) + 1), dtype=np.float32)
    token_topics = _compute_token_topics(texts @ word_tokens, counts.labeled @ word_tokens)
    text_topics = normalize(texts @ (word_tokens @ token_topics))
    text_topics -= text_topics.mean(0)
    topic_weights = (sizes >= _MIN_TOPICAL_NGRAM_SIZE) / (frequencies + _NGRAM_COUNT_SMOOTHING)

    def average_over_ngrams(text_values: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
        """For each n-gram in `columns`, the smoothed mean of `text_values` over the texts in which it occurs."""
        return topic_weights[columns, None] * (word_ngrams[:, columns].T @ (occurrences.T @ text_values))

    labeled_ngrams = counts.labeled @ word_ngrams
    used = np.unique(labeled_ngrams.indices)
    labeled_ngrams = sparse.csr_array(labeled_ngrams[:, used] * idf[used])
    chunks = np.split(text_topics, range(_TOPICS_PER_CHUNK, text_topics.shape[1], _TOPICS_PER_CHUNK), axis=1)
    ngram_topics = np.hstack([labeled_ngrams @ average_over_ngrams(chunk, used) for chunk in chunks])
    mean_topics = ngram_topics.sum(0) / max(counts.labeled.sum(), 1)
    ngram_weights, token_topic_weights, ngram_topic_weights = _fit_ridge(
        [
            (labeled_ngrams, 1.0),
            (counts.labeled @ word_tokens @ token_topics, _TOKEN_TOPIC_WEIGHT),
            (ngram_topics - np.outer(counts.labeled.sum(1), mean_topics), _NGRAM_TOPIC_WEIGHT),
        ],
        targets,
    )
    weights = average_over_ngrams(text_topics @ ngram_topic_weights, slice(None))
    weights[used] += ngram_weights
    word_logits, token_logits = np.split(ngrams @ (idf[:, None] * weights), [len(counts.words)])
    topic_logits = token_topics @ token_topic_weights
    return word_logits + word_tokens @ topic_logits - mean_topics @ ngram_topic_weights, token_logits + topic_logits


def _count_ngrams(strings: pl.Series) -> tuple[sparse.csr_array, np.ndarray]:
    """The counts, with a row for each of `strings`, and the size of each column's n-gram."""
    rows = strings.str.to_lowercase().to_frame("text").with_row_index()
    rows = rows.with_columns(start=pl.int_ranges(pl.col("text").str.len_chars())).explode("start")
    blocks = []
    for size in _NGRAM_SIZES:
        ngrams = rows.select("index", ngram=pl.col("text").str.slice(pl.col("start"), size))
        ngrams = ngrams.filter(pl.col("ngram").str.len_chars() == size)
        columns = ngrams["ngram"].rank("dense").to_numpy() - 1
        blocks.append(count_pairs(ngrams["index"], columns, (len(strings), int(columns.max(initial=0)) + 1)))
    return sparse.hstack(blocks, "csr"), np.repeat(_NGRAM_SIZES, [block.shape[1] for block in blocks])


def _compute_token_topics(counts: sparse.csr_array, labeled_counts: sparse.csr_array) -> np.ndarray:
    """Latent semantic analysis without the first component, which only encodes frequency."""
    document_frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = np.log((counts.shape[0] + 1) / (document_frequencies + 1), dtype=np.float32)
    components = randomized_svd(normalize(counts.log1p() * idf), _TOPIC_COUNT, n_iter=2, random_state=0)[2]
    topics = normalize(components[1:].T) * idf[:, None]
    topics -= labeled_counts.sum(0) @ topics / max(labeled_counts.sum(), 1)
    topics[document_frequencies == 0] = 0
    return topics


def _fit_ridge(blocks: list[tuple[np.ndarray | sparse.csr_array, float]], targets: RidgeTargets) -> list[np.ndarray]:
    """The weights of each block of features, which is scaled to the given median row norm."""
    matrices = [sparse.csr_array(block) for block, _ in blocks]
    scales = [weight / (np.median(norm(item, axis=1)) or 1) for item, (_, weight) in zip(matrices, blocks, strict=True)]
    features = sparse.hstack([item * scale for item, scale in zip(matrices, scales, strict=True)], "csr", np.float32)
    model = Ridge(_L2_PENALTY, fit_intercept=False, tol=1e-3)
    model.fit(normalize(features), targets.scores, targets.weights)
    coefficients = model.coef_.reshape(targets.scores.shape[1], -1).T
    weights = np.split(coefficients, np.cumsum([item.shape[1] for item in matrices]))
    return [scale * block for scale, block in zip(scales, weights, strict=False)]
