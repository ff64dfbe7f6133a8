"""Cross-validates a task's default baseline on its training split, for a learning curve and the disputed labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from finetune.data import TrainingData
from finetune.registry import BASELINES
from finetune.settings import FinetuneSettings
from lugha_core.datasets.loading import TaskDataset, load_task_dataset
from lugha_core.datasets.source import TaskSource
from lugha_core.datasets.splits import make_stratified_folds, split_stratified
from lugha_core.evaluation.metrics import evaluate_log_probs
from lugha_core.runs.output_directory import Summary, open_output_directory
from lugha_core.runs.progress import log
from lugha_core.runs.settings import InputPath
from lugha_core.tasks import TaskType
from lugha_core.tasks.example import Example

_FOLD_COUNT, _MIN_DISTINCT_EXAMPLES = 3, 30
# The learning curve compares each fold's training examples with this fraction of them.
_CURVE_FRACTION = 0.25
_MIN_DISPUTE_PROBABILITY, _MAX_DISPUTE_COUNT, _MAX_TEXT_LENGTH = 0.8, 50, 200


@dataclass(frozen=True)
class DiagnosisSettings:
    task: InputPath


def diagnose(settings: DiagnosisSettings, output_directory: str | Path, *, overwrite: bool = False) -> Summary:
    dataset, sources = load_task_dataset(settings.task), [TaskSource.parse(settings.task).location]
    inputs = {"task": dataset.compute_fingerprint()}
    with open_output_directory(
        Path(output_directory), "diagnosis", settings, inputs, sources=sources, overwrite=overwrite
    ) as output:
        return output.summary or output.finish({"task": dataset.name} | diagnose_dataset(dataset))


def diagnose_dataset(dataset: TaskDataset) -> dict[str, Any]:
    """Reads no test label. The result is empty for a training split that is too small."""
    if len({example.text for example in dataset.train}) < _MIN_DISTINCT_EXAMPLES:
        return {}
    task_type, data = dataset.task_type, TrainingData.from_tasks([dataset], "nfc", official_split=True)
    method, labels = task_type.default_baseline, data.output_labels
    log.info("Cross-validating %s on %s, for the learning curve and the disputed labels", method, dataset.name)

    def evaluate(train: list[Example], validation: list[Example]) -> tuple[np.ndarray, tuple[int, float]]:
        fold = TrainingData([replace(data.tasks[0], train=train)])
        model = BASELINES[method].load_estimator_class()(method, FinetuneSettings(method, ""), fold).fit(0, None)
        log_probs = model.predict_log_probs(validation, labels)
        scores = evaluate_log_probs(task_type, labels, validation, log_probs, True)[1]
        return log_probs, (len(train), scores.metrics[task_type.primary_metric])

    disputes: list[dict[str, Any]] = []
    subset_points, fold_points = [], []
    for train, validation in make_stratified_folds(data.train, _FOLD_COUNT):
        log_probs, point = evaluate(train, validation)
        fold_points.append(point)
        subset_points.append(evaluate(split_stratified(train, 1 - _CURVE_FRACTION)[0], validation)[1])
        if not task_type.is_multilabel:
            disputes += _find_disputes(
                validation, log_probs, labels, {label for item in train for label in item.labels}
            )
    curve = [
        {"examples": round(fmean(count for count, _ in points)), "score": fmean(score for _, score in points)}
        for points in (subset_points, fold_points)
    ]
    return {
        "method": method,
        "learning_curve": curve,
        "unseen_entity_rate": _measure_unseen_entity_rate(task_type, data.train, data.tasks[0].dev),
        "disputed_labels": sorted(disputes, key=lambda dispute: -dispute["margin"])[:_MAX_DISPUTE_COUNT],
    }


def _find_disputes(
    examples: Sequence[Example], log_probs: np.ndarray, labels: list[str], trained_labels: set[str]
) -> Iterator[dict[str, Any]]:
    """At most one for each example: the target with the largest log ratio of the predicted to the gold label."""
    ends = np.cumsum([example.target_count for example in examples])
    for example, rows in zip(examples, np.split(log_probs, ends[:-1]), strict=True):
        margins = rows.max(1) - rows[np.arange(len(rows)), list(map(labels.index, example.labels))]
        # A model disputes every label that its fold lacks, which is no evidence of an error.
        margins *= (np.exp(rows.max(1)) >= _MIN_DISPUTE_PROBABILITY) & np.isin(example.labels, list(trained_labels))
        if margins[index := int(margins.argmax())] > 0:
            words = example.words or ()
            context = [
                *words[max(index - 6, 0) : index],
                *(f"[{word}]" for word in words[index : index + 1]),
                *words[index + 1 : index + 7],
            ]
            yield {
                "location": example.source_location,
                "index": index,
                "text": (" ".join(context) or example.text)[:_MAX_TEXT_LENGTH],
                "gold": example.labels[index],
                "predicted": labels[rows[index].argmax()],
                "probability": float(np.exp(rows[index].max())),
                "margin": float(margins[index]),
            }


def _measure_unseen_entity_rate(task_type: TaskType, train: list[Example], dev: list[Example]) -> float | None:
    """The fraction of the dev split's entity mentions that the training split lacks."""
    if not task_type.has_spans:
        return None
    train_mentions, dev_mentions = (
        [
            (item.words or ())[start:end]
            for item in split
            for start, end, _ in task_type.extract_annotations(item.labels)
        ]
        for split in (train, dev)
    )
    seen = set(train_mentions)
    return fmean(mention not in seen for mention in dev_mentions) if dev_mentions else None
