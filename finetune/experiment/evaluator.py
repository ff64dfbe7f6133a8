"""Evaluates one task: writes each seed's predictions and scores, and aggregates them over seeds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from finetune.inference.base import TaskModel
from lugha_core.evaluation.metrics import Scores, evaluate_log_probs, score_predictions
from lugha_core.evaluation.predictions import Predictions, build_scored_mask, get_predictions_path, write_predictions
from lugha_core.evaluation.statistics import compute_summary_statistics, find_collapsed_seeds
from lugha_core.runs.progress import log
from lugha_core.runs.units import pluralize
from lugha_core.tasks import TaskType
from lugha_core.tasks.example import Example

LEAK_SUFFIX = " [leaked]"


@dataclass(frozen=True)
class Evaluator:
    task_type: TaskType
    labels: list[str]
    """The labels that may be predicted."""
    dev: list[Example]
    test: list[Example]
    unseen: np.ndarray
    """A mask of the test examples that are in neither the pretraining corpus nor the training split."""
    constrained_decoding: bool
    task_info: dict[str, Any]
    """Copied into the summary."""
    predictions_directory: str = "predictions"
    """Relative to the output directory."""

    def log_dataset_warnings(self) -> None:
        info, name = self.task_info, self.task_info["task"]
        if info["citation"]:
            log.info("%s: license %s. Cite: %s", name, info["licence"], info["citation"])
        for examples in (self.dev, self.test):
            locations = {label: example.source_location for example in examples for label in example.labels}
            for label in sorted(locations.keys() - self.labels)[:5]:
                log.warning("%s: training lacks the label '%s', so it is scored as a miss", locations[label], label)
        if count := info["dropped_train_examples"]:
            log.info("%s: dropping %s with dev or test text", name, pluralize(count, "training example"))
        if count := info["test_examples_in_train"]:
            reason = "which is the official one" if info["official_split"] else "whose labels need those examples"
            log.warning("%s: the training split, %s, copies %s", name, reason, pluralize(count, "test example"))

    def predict_splits(self, model: TaskModel) -> dict[str, np.ndarray]:
        splits = {"dev": self.dev, "test": self.test}
        return {name: self.predict_log_probs(model, examples) for name, examples in splits.items() if examples}

    def predict_log_probs(self, model: TaskModel, examples: Sequence[Example]) -> np.ndarray:
        return model.select_head(self.task_type).predict_log_probs(examples, self.labels)

    def evaluate(self, examples: Sequence[Example], log_probs: np.ndarray) -> tuple[list[list[str]], Scores]:
        return evaluate_log_probs(self.task_type, self.labels, examples, log_probs, self.constrained_decoding)

    def save_predictions(self, log_probs: dict[str, np.ndarray], output_directory: Path, seed: int) -> dict[str, Any]:
        """Write the prediction file of each split in `log_probs`, and return the scores."""
        record: dict[str, Any] = {}
        for split in log_probs:
            examples = getattr(self, split)
            predicted, _ = self.evaluate(examples, log_probs[split])
            unseen = self.unseen if split == "test" else np.ones(len(examples), bool)
            path = get_predictions_path(output_directory / self.predictions_directory, split, seed)
            write_predictions(path, self.task_type, predictions := Predictions(examples, predicted, unseen))
            scored = predictions.select(build_scored_mask([self.task_info], split))
            record[split] = asdict(self._score_predictions(scored))
            if scored.unseen.any() and not scored.unseen.all():
                record["test_unseen"] = {"metrics": self._score_predictions(scored.select(scored.unseen)).metrics}
            if split == "dev":
                record["answers_on_dev"] = len({label for labels in predicted for label in labels})
        return record

    def _score_predictions(self, predictions: Predictions) -> Scores:
        return score_predictions(self.task_type, predictions.list_gold(self.task_type), predictions.predicted)

    def get_dev_score(self, record: dict[str, Any]) -> float:
        """`record` is the result of `save_predictions`."""
        return record["dev"]["metrics"][self.task_type.primary_metric]

    def aggregate_seeds(self, model_name: str, records: list[dict[str, Any]], task_index: int = 0) -> dict[str, Any]:
        seeds = [
            {key: record[key] for key in record if key not in ("tasks", "hardware")} | record["tasks"][task_index]
            for record in records
        ]
        statistics = {
            split: {
                name: compute_summary_statistics([seed[split]["metrics"][name] for seed in seeds])
                for name in seeds[0][split]["metrics"]
            }
            for split in ("dev", "test", "test_unseen", "cv")
            if split in seeds[0]
        }
        return {
            "model": model_name + (LEAK_SUFFIX if self.task_info["leaked_share"] else ""),
            **self.task_info,
            "kind": self.task_type.name,
            "metric": self.task_type.primary_metric,
            "unseen_test_examples": int(self.unseen.sum()),
            **statistics,
            "best_seed": max(seeds, key=lambda seed: seed["dev_score"])["seed"],
            "collapsed_seeds": find_collapsed_seeds(seeds) if seeds[0].get("epoch") else [],
            "self_training": seeds[0].get("self_training"),
            "discarded_student_seeds": [
                seed["seed"] for seed in seeds if not seed.get("self_training", {}).get("is_kept", True)
            ],
            "vote_start": seeds[0].get("vote_start", False),
            "vote_start_uses_teachers": seeds[0].get("vote_start_uses_teachers", False),
            "kept_vote_start": all(seed.get("vote_start") and seed["epoch"] == 0 for seed in seeds),
            "parameters": seeds[0]["parameters"],
            "trainable_parameters": seeds[0].get("trainable_parameters", seeds[0]["parameters"]),
            "train_seconds": sum(seed["train_seconds"] for seed in seeds),
            "examples_per_second": seeds[0]["examples_per_second"],
            "predictions": self.predictions_directory,
            "seeds": seeds,
        }
