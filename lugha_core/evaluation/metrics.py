"""Metrics as defined by seqeval's default mode and scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lugha_core.tasks.base import Labels, TaskType
from lugha_core.tasks.example import Example


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    classes: dict[str, dict[str, float]]


def score_predictions(task_type: TaskType, gold: Labels, predicted: Labels) -> Scores:
    """Averages cover the classes in `gold` or `predicted`. An undefined score is 0."""
    class_names, counts = task_type.count_matches(gold, predicted)
    totals = counts.sum(axis=0, dtype=np.int64)
    classes = {
        name: {
            "precision": true_positives / max(predicted_count, 1),
            "recall": true_positives / max(support, 1),
            "f1": 2 * true_positives / (support + predicted_count),
            "support": support,
        }
        for name, (support, predicted_count, true_positives) in zip(class_names, totals[:3].T.tolist(), strict=True)
    }
    metrics = {name: float(value) for name, value in task_type.compute_metrics(totals).items()}
    if task_type.is_multilabel:
        metrics["accuracy"] = float(np.mean([set(a) == set(b) for a, b in zip(gold, predicted, strict=True)]))
    return Scores(metrics, classes)


def evaluate_log_probs(
    task_type: TaskType, labels: Sequence[str], examples: Sequence[Example], log_probs: np.ndarray, constrained: bool
) -> tuple[list[list[Any]], Scores]:
    predicted = task_type.decode_examples(log_probs, examples, labels, constrained)
    return predicted, score_predictions(task_type, list(map(task_type.get_gold, examples)), predicted)
