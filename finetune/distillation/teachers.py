"""Pseudo-labeling by a log-linear mixture of teachers. Teachers with different errors are better together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Self

import numpy as np
from scipy.optimize import minimize

from finetune.data import ExternalLabels, PseudoLabeledDataset, TrainingData
from finetune.registry import BASELINES
from finetune.settings import FinetuneSettings
from lugha_core.runs.progress import map_with_progress
from lugha_core.tasks.base import log_softmax
from lugha_core.tasks.example import Example

# Without this floor, one overconfident teacher could veto a label.
_MIN_LOG_PROB = -12.0
# The fraction of the prior weight that the external teachers share.
_EXTERNAL_PRIOR_FRACTION = 0.6
_CHUNK_SIZE = 2_048  # Examples, or rows.


@dataclass(frozen=True)
class Teacher:
    """A model's log-probabilities, with a row for each target and a column for each of `data.output_labels`."""

    name: str
    dev_log_probs: np.ndarray
    unlabeled_log_probs: np.ndarray
    prior_weight: float

    @classmethod
    def from_predictor(
        cls,
        name: str,
        predict_log_probs: Callable[[Sequence[Example]], np.ndarray],
        data: TrainingData,
        prior_weight: float,
    ) -> Self:
        """A parser has hundreds of outputs for each word, so the unlabeled rows are stored in float16."""
        arrays = map_with_progress(
            lambda chunk: predict_log_probs(chunk).clip(min=_MIN_LOG_PROB).astype(np.float16),
            list(batched(data.unlabeled, _CHUNK_SIZE)),
            f"Pseudo-labeling with {name}",
        )
        return cls(name, predict_log_probs(data.tasks[0].dev), np.concatenate(arrays), prior_weight)


def generate_pseudo_labels(
    teachers: Sequence[Teacher], data: TrainingData
) -> tuple[PseudoLabeledDataset, dict[str, float]]:
    """Label `data.unlabeled`, and return each teacher's weight, which is fitted on the dev split.

    `teachers` label all of the examples. Those of `data.external_labels` join them on the examples that they labeled.
    """
    target_counts = [example.target_count for example in data.unlabeled]
    logits, weights = _mix_teachers(teachers, data)
    if external := data.external_labels:
        rows = np.repeat(external.example_mask, target_counts)
        logits[rows], weights = _mix_teachers(_add_external_teachers(teachers, external, rows), data)
    dataset, task_type, start = PseudoLabeledDataset([], []), data.task_type, 0
    for chunk in batched(data.unlabeled, _CHUNK_SIZE):
        end = start + sum(example.target_count for example in chunk)
        normalized = task_type.normalize_log_probs(logits[start:end], data.output_labels)
        examples, soft_targets = task_type.assign_pseudo_labels(chunk, normalized, data.output_labels)
        dataset.examples.extend(examples)
        dataset.soft_targets.extend(soft_targets)
        start = end
    return dataset, weights


def fit_log_linear_weights(log_probs: np.ndarray, gold: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """MAP weights for `log_probs` of shape (target, label, teacher). A small dev split keeps them near `prior`."""

    def compute_loss(weights: np.ndarray) -> float:
        return -log_softmax(log_probs @ weights)[np.arange(len(gold)), gold].sum() + ((weights - prior) ** 2).sum()

    return minimize(compute_loss, prior, bounds=[(0, None)] * len(prior)).x


def fit_baseline_teacher(name: str, data: TrainingData, prior_weight: float) -> Teacher:
    estimator = BASELINES[name].load_estimator_class()(name, FinetuneSettings(name, "", normalise="none"), data)
    predict = partial(estimator.fit(0, None).predict_log_probs, labels=data.output_labels)
    return Teacher.from_predictor(name, predict, data, prior_weight)


def _mix_teachers(teachers: Sequence[Teacher], data: TrainingData) -> tuple[np.ndarray, dict[str, float]]:
    columns, gold = data.task_type.encode_main_decision(data.tasks[0].dev, data.output_labels)
    dev = np.stack([teacher.dev_log_probs[:, columns] for teacher in teachers], -1).clip(min=_MIN_LOG_PROB)
    prior = np.array([teacher.prior_weight for teacher in teachers])
    weights = fit_log_linear_weights(dev[gold >= 0], gold[gold >= 0], prior)
    named_weights = {teacher.name: weight for teacher, weight in zip(teachers, weights.tolist(), strict=True)}
    logits = np.zeros(teachers[0].unlabeled_log_probs.shape, np.float32)
    for teacher, weight in zip(teachers, weights.astype(np.float32), strict=True):
        for start in range(0, len(logits), _CHUNK_SIZE):
            rows = slice(start, start + _CHUNK_SIZE)
            logits[rows] += weight * teacher.unlabeled_log_probs[rows].astype(np.float32).clip(min=_MIN_LOG_PROB)
    return logits, named_weights


def _add_external_teachers(teachers: Sequence[Teacher], external: ExternalLabels, rows: np.ndarray) -> list[Teacher]:
    """`rows` is the mask of the unlabeled targets that `external` covers."""
    fraction = _EXTERNAL_PRIOR_FRACTION
    return [
        *(Teacher(name, *splits, fraction / len(external.log_probs)) for name, splits in external.log_probs.items()),
        *(
            replace(
                item,
                unlabeled_log_probs=item.unlabeled_log_probs[rows],
                prior_weight=(1 - fraction) * item.prior_weight,
            )
            for item in teachers
        ),
    ]
