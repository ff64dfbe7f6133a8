"""A character 5-gram model of a language's words, with absolute discounting.

Smoothing is folded into one weight for each n-gram, so a word's log-probability is a sum of table look-ups.
"""

import math
from collections import Counter

import numpy as np
import polars as pl

from cleaning.language_id.word_arrays import TABLE_BITS, WordArrays, get_hash_buckets

_DISCOUNT = 0.85
_UNSEEN_LOG_PROB = -12.0


class NgramModel:
    def __init__(self, lines: list[str]) -> None:
        words = WordArrays.from_lines(_extract_training_words(lines))
        self._weights = np.zeros(1 << TABLE_BITS, np.float32)
        letters, inverse, counts = np.unique(words.ngrams[0], return_inverse=True, return_counts=True)
        self._weights[get_hash_buckets(letters)] = np.log(counts / counts.sum()) - _UNSEEN_LOG_PROB
        probabilities = (counts / counts.sum())[inverse]
        self.mean_unigram_log_prob = float(np.log(probabilities).mean())

        # The order of the longest n-gram that ends at each letter and is inside its word.
        max_orders = np.r_[0, np.arange(1, len(words.letters)) - np.repeat(words.starts, words.lengths) + 2]
        for order in range(2, len(words.ngrams) + 1):
            positions = np.flatnonzero(max_orders >= order)
            ngrams, first, inverse, counts = np.unique(words.ngrams[order - 1][positions], True, True, True)
            contexts, context = np.unique(words.ngrams[order - 2][positions[first] - 1], return_inverse=True)
            totals = np.bincount(context, counts)
            backoff = _DISCOUNT * np.bincount(context) / totals
            unseen_probs = backoff[context] * probabilities[positions[first]]
            seen_probs = unseen_probs + (counts - _DISCOUNT) / totals[context]
            # Each observed context adds its backoff weight, and each observed n-gram the ratio to its backoff estimate.
            np.add.at(self._weights, get_hash_buckets(contexts), np.log(backoff))
            np.add.at(self._weights, get_hash_buckets(ngrams), np.log(seen_probs / unseen_probs))
            probabilities[positions] = seen_probs[inverse]

    def predict_log_probs(self, words: WordArrays) -> np.ndarray:
        totals = np.full(len(words.letters), _UNSEEN_LOG_PROB, np.float32)
        for ngrams in words.ngrams:
            totals += self._weights.take(get_hash_buckets(ngrams), mode="wrap")  # The fastest mode; no index wraps.
        return words.sum_by_word(totals)


def _extract_training_words(lines: list[str]) -> list[str]:
    """Exclude names and dampen counts, so that the model fits the language rather than the topics."""
    words = pl.Series(lines, dtype=pl.String).str.extract_all(r"[\p{L}\p{M}]+").explode().drop_nulls()
    lowercase = words.filter(words == words.str.to_lowercase())
    counts = Counter((lowercase if len(lowercase) > len(words) / 4 else words.str.to_lowercase()).to_list())
    return [word for word, count in counts.items() for _ in range(round(math.sqrt(count)))]
