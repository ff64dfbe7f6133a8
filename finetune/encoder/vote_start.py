"""The vote start: a tokenizer, and logits for its tokens whose sums approximate a linear classifier over words."""

from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import cg

from finetune.data import TrainingData
from finetune.distillation.corpus_sample import group_into_passages
from finetune.encoder.word_logits import RidgeTargets, WordCounts, count_pairs, fit_word_logits
from lugha_core.models.loading import Model, Tokenizer, extend_tokenizer
from lugha_core.tasks.base import log_softmax
from lugha_core.tasks.example import collect_texts
from lugha_core.tokenization.backend import encode_texts, get_backend_tokenizer
from lugha_core.tokenization.vocabulary_editing import WORD_START, can_add_entries

_MAX_ADDED_WORD_COUNT = 16_384
_LABELED_WORD_WEIGHT = 2
_PRIOR_WEIGHT = 0.5
_SOLVER_ITERATIONS = 15
_PRIOR_SCALE, _BIAS_PENALTY = 8, 3
# At 0, the biases would maximize accuracy, and at 1 the mean recall. Macro-F1 peaks between the two.
_CLASS_WEIGHT_EXPONENT = 0.7


@dataclass(frozen=True)
class VoteStart:
    tokenizer: Tokenizer
    token_logits: np.ndarray
    """Shape (token, class)."""
    added_word_tokens: sparse.csr_array
    """For each word that `tokenizer` adds, the counts of its tokens under the encoder's own tokenizer."""
    uses_teachers: bool = False

    @classmethod
    def fit(cls, tokenizer: Tokenizer, texts: pl.Series, targets: RidgeTargets, passages: pl.Series) -> Self:
        """`passages` are unlabeled. The words whose subwords approximate them worst become tokens."""
        counts, backend = WordCounts.from_texts(texts, passages), get_backend_tokenizer(tokenizer)
        word_tokens = _count_word_tokens(backend, counts.words)
        word_logits, prior = fit_word_logits(counts, targets, word_tokens, _list_token_texts(tokenizer))
        weights = np.sqrt(counts.unlabeled.sum(0)) + _LABELED_WORD_WEIGHT * np.sqrt(counts.labeled.sum(0))
        logits = _fit_token_logits(word_tokens, word_logits, weights, prior)
        errors = weights * ((word_logits - word_tokens @ logits) ** 2).sum(1)
        errors[counts.words.is_in(list(tokenizer.get_vocab())).to_numpy()] = 0
        added = _select_added_words(backend, counts.words, errors)
        added_word_tokens = word_tokens[added]
        if added:
            tokenizer = extend_tokenizer(tokenizer, counts.words[added].to_list(), as_entries=True)
            word_tokens = _count_word_tokens(get_backend_tokenizer(tokenizer), counts.words)
            logits = _fit_token_logits(word_tokens, word_logits, weights, np.vstack([logits, word_logits[added]]))
        logits[tokenizer.all_special_ids] = 0
        mean_square = np.average((logits**2).sum(1), weights=counts.labeled.sum(0) @ word_tokens + 1e-9)
        return cls(tokenizer, logits / (np.sqrt(mean_square) or 1), added_word_tokens)

    def compute_loss(self, texts: pl.Series, classes: np.ndarray) -> float:
        """The cross-entropy of held-out `classes` after calibration, in which classes count equally."""
        tokens = _count_word_tokens(get_backend_tokenizer(self.tokenizer), texts)
        logits = tokens @ self.token_logits / tokens.sum(1).clip(min=1)[:, None]
        log_probs = log_softmax(logits / (_PRIOR_SCALE * logits.std() or 1))
        factor, biases = fit_calibration(log_probs, classes)
        losses = -log_softmax(factor * log_probs + biases)[np.arange(len(classes)), classes]
        return float((losses / np.bincount(classes)[classes]).sum())

    @torch.no_grad()
    def extend_embeddings(self, model: Model) -> None:
        """An added word starts at the mean of its former tokens."""
        added_count, former_count = self.added_word_tokens.shape
        if added_count:
            weight = model.resize_token_embeddings(former_count + added_count, mean_resizing=False).weight
            sums = self.added_word_tokens @ weight[:former_count].numpy()
            weight[former_count:] = torch.from_numpy(sums / self.added_word_tokens.sum(1)[:, None])


def fit_vote_start(tokenizer: Tokenizer, data: TrainingData) -> VoteStart:
    """Self-training rarely improves a vote start, so external teachers' labels join its fit if they help on dev."""
    targets = RidgeTargets.from_classes([data.output_labels.index(example.labels[0]) for example in data.train])
    texts = collect_texts(data.train)
    passages = texts[:0] if data.corpus is None else group_into_passages(data.corpus)
    start = VoteStart.fit(tokenizer, texts, targets, passages)
    if not (external := data.external_labels):
        return start
    texts = pl.concat([texts, collect_texts(compress(data.unlabeled, external.example_mask))])
    probabilities = np.mean([np.exp(log_probs) for _, log_probs in external.log_probs.values()], axis=0)
    student = VoteStart.fit(tokenizer, texts, targets.append_probabilities(probabilities), passages)
    gold = data.task_type.encode_main_decision(data.tasks[0].dev, data.output_labels)[1]
    dev = collect_texts(data.tasks[0].dev).filter(gold >= 0), gold[gold >= 0]
    return min(start, replace(student, uses_teachers=True), key=lambda item: item.compute_loss(*dev))


def fit_calibration(log_probs: np.ndarray, classes: np.ndarray) -> tuple[float, np.ndarray]:
    """The factor and the biases for the logits that maximize the class-weighted likelihood of held-out `classes`."""
    targets = np.eye(log_probs.shape[1])[classes]
    weights = targets.sum(0)[classes, None] ** -_CLASS_WEIGHT_EXPONENT
    weights *= len(weights) / (weights.sum() or 1)
    logits = _PRIOR_SCALE * log_probs.astype(np.float64)

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        factor, biases = parameters[0], parameters[1:]
        calibrated = log_softmax(factor * logits + biases)
        residuals = weights * (np.exp(calibrated) - targets)
        loss = (factor - 1) ** 2 + _BIAS_PENALTY * biases @ biases - (weights * targets * calibrated).sum()
        factor_gradient = 2 * (factor - 1) + (residuals * logits).sum()
        return loss, np.append(factor_gradient, 2 * _BIAS_PENALTY * biases + residuals.sum(0))

    initial = np.append(1, np.zeros(log_probs.shape[1]))
    bounds = [(1 / _PRIOR_SCALE, None), *[(None, None)] * log_probs.shape[1]]
    parameters = minimize(compute_loss_and_gradient, initial, jac=True, bounds=bounds).x
    return _PRIOR_SCALE * parameters[0], parameters[1:]


def _list_token_texts(tokenizer: Tokenizer) -> list[str]:
    """With a space before a word-initial token."""
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    if any(token.startswith("##") for token in tokens):
        return [token[2:] if token.startswith("##") else f" {token}" for token in tokens]
    return [token.replace(WORD_START, " ") for token in tokens]


def _count_word_tokens(backend: Any, words: pl.Series) -> sparse.csr_array:
    token_ids = encode_texts(backend, words)
    rows = np.repeat(np.arange(len(words)), list(map(len, token_ids)))
    return count_pairs(rows, list(chain.from_iterable(token_ids)), (len(words), backend.get_vocab_size()))


def _select_added_words(backend: Any, words: pl.Series, errors: np.ndarray) -> list[int]:
    """The indices of the largest `errors`, among the words that the pre-tokenizer leaves whole."""
    if not can_add_entries(backend):
        return []
    ranked = np.argsort(-errors, kind="stable")[: min(_MAX_ADDED_WORD_COUNT, np.count_nonzero(errors))].tolist()
    pieces = map(backend.pre_tokenizer.pre_tokenize_str, words[ranked])
    return [index for index, word_pieces in zip(ranked, pieces, strict=True) if len(word_pieces) == 1]


def _fit_token_logits(
    word_tokens: sparse.csr_array, word_logits: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Weighted least squares over the words, with a penalty on the distance from `prior`."""
    weighted = sparse.csr_array(word_tokens.T * weights)
    normal_matrix = weighted @ word_tokens + _PRIOR_WEIGHT * sparse.eye_array(len(prior))
    options = {"M": sparse.diags_array(1 / normal_matrix.diagonal()), "maxiter": _SOLVER_ITERATIONS}
    residuals = weighted @ (word_logits - word_tokens @ prior)
    return prior + np.stack([cg(normal_matrix, column, **options)[0] for column in residuals.T], axis=1)
