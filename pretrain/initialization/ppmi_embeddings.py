"""Token embeddings from an SVD of positive pointwise mutual information, plus orthographic features."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from lugha_core.tokenization.backend import extract_char_ngrams
from pretrain.initialization.sparse_svd import compute_truncated_svd

# The distances pooled into one matrix, its weight, and whether left and right contexts are separate.
_CONTEXTS = (((1,), 1.0, True), ((2,), 0.5, True), ((3, 4, 5), 0.3, False))
_CONTEXT_SMOOTHING = 0.75
_SHAPE_WEIGHT, _NGRAM_WEIGHT = 0.5, 0.4


def compute_ppmi_embeddings(windows: np.ndarray, tokens: Sequence[str], embedding_size: int, seed: int) -> np.ndarray:
    """One row with unit RMS for each of `tokens`. `windows` holds rows of consecutive token ids."""
    blocks, canonical_ids = [], _get_canonical_ids(tokens)
    windows = canonical_ids[windows]
    for distances, weight, is_directed in _CONTEXTS:
        counts: sparse.csr_array = sum(_count_pairs(windows, distance, len(tokens)) for distance in distances)
        blocks += [
            weight * _compute_ppmi(side) for side in ((counts, counts.T) if is_directed else (counts + counts.T,))
        ]
    blocks = [sparse.hstack(blocks, "csr")]
    left, singular_values = compute_truncated_svd(blocks.pop(), embedding_size + 1, seed)
    # The first component encodes only frequency.
    vectors = _normalize_rows(left[:, 1:] * np.sqrt(singular_values[1:]))[canonical_ids]
    rng = np.random.default_rng(seed)
    for analyzer, weight, use_idf in (
        (_extract_shape, _SHAPE_WEIGHT, False),
        (extract_char_ngrams, _NGRAM_WEIGHT, True),
    ):
        matrix = TfidfVectorizer(analyzer=analyzer, use_idf=use_idf).fit_transform(tokens)
        vectors += weight * _normalize_rows(matrix @ rng.standard_normal((matrix.shape[1], vectors.shape[1])))
    # Spread the leading components over all dimensions, as layer normalization and Adam expect.
    rotation = np.linalg.qr(rng.standard_normal((embedding_size, embedding_size)))[0]
    return _normalize_rows(vectors @ rotation[: vectors.shape[1]])


def _get_canonical_ids(tokens: Sequence[str]) -> np.ndarray:
    """Give `##Name` and `Name` one id, so that a name has the same counts with and without a prefix."""
    first_ids: dict[str, int] = {}
    forms = (token[2:] if token.startswith("##") and token[2:3].isupper() else token for token in tokens)
    return np.array([first_ids.setdefault(form, token_id) for token_id, form in enumerate(forms)])


def _extract_shape(token: str) -> list[str]:
    """Word-shape features, which mark a name or a date even if the token is rare."""
    text = token.removeprefix("##") or token
    flags = [text != token, text[0].isupper(), any(map(str.isupper, text[1:])), any(map(str.isupper, text))]
    flags += [text.isupper(), any(map(str.isdigit, text)), any(map(str.isalpha, text))]
    return [f"{index} {flag}" for index, flag in enumerate(flags)]


def _count_pairs(windows: np.ndarray, distance: int, vocab_size: int) -> sparse.csr_array:
    pairs, counts = np.unique(windows[:, :-distance] * vocab_size + windows[:, distance:], return_counts=True)
    coordinates = [indices.astype(np.int32) for indices in np.divmod(pairs, vocab_size)]
    return sparse.csr_array((counts.astype(np.float32), coordinates), shape=(vocab_size, vocab_size))


def _compute_ppmi(counts: sparse.csr_array) -> sparse.csr_array:
    contexts = counts.sum(axis=0) ** _CONTEXT_SMOOTHING
    pmi = counts.tocoo(copy=True)
    pmi.data = np.log(pmi.data * contexts.sum() / (counts.sum(axis=1)[pmi.row] * contexts[pmi.col])).clip(min=0)
    pmi.eliminate_zeros()
    return pmi.tocsr()


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    centered = vectors - vectors.mean(axis=0)
    return centered / (np.sqrt(np.mean(centered**2, axis=1, keepdims=True)) + 1e-12)
