"""Prediction files: one seed's predicted and gold labels for a split, as JSON lines."""

import json
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from lugha_core.errors import UserError
from lugha_core.io.atomic import write_text_atomic
from lugha_core.io.records import read_json_records
from lugha_core.runs.output_directory import Summary
from lugha_core.tasks import TaskType, get_task_type
from lugha_core.tasks.base import Labels
from lugha_core.tasks.example import Example


@dataclass(frozen=True)
class Predictions:
    examples: list[Example]
    predicted: list[list[Any]]
    unseen: np.ndarray
    """A mask of the examples that are in no training data."""

    def list_gold(self, task_type: TaskType) -> Labels:
        return list(map(task_type.get_gold, self.examples))

    def select(self, mask: np.ndarray) -> "Predictions":
        return Predictions(list(compress(self.examples, mask)), list(compress(self.predicted, mask)), self.unseen[mask])


def build_scored_mask(summaries: list[Summary], split: str) -> np.ndarray:
    """A mask of the examples that leaked into none of the models. `summaries` describe runs on one task."""
    indices = [index for summary in summaries for index in summary.get("unscored_indices", {}).get(split, [])]
    return ~np.isin(np.arange(summaries[0]["examples"][split]), indices)


def get_predictions_path(directory: Path, split: str, seed: int) -> Path:
    return directory / f"{split}-seed-{seed}.jsonl"


def write_predictions(path: Path, task_type: TaskType, predictions: Predictions) -> None:
    def format_line(example: Example, predicted: list[Any], is_unseen: bool) -> str:
        record = task_type.serialize_prediction(example, predicted) | ({} if is_unseen else {"seen": True})
        return json.dumps(record, ensure_ascii=False) + "\n"

    path.parent.mkdir(parents=True, exist_ok=True)
    write_text_atomic(path, map(format_line, predictions.examples, predictions.predicted, predictions.unseen))


def read_predictions(directory: Path, summary: Summary, split: str, seed: int) -> Predictions:
    """`summary` describes one task of the fine-tuning run in `directory`."""
    path = get_predictions_path(directory / summary["predictions"], split, seed)
    records = [record for _, record in read_json_records(path)]
    if len(records) != summary["examples"][split]:
        raise UserError(f"{path} is corrupt: it has {len(records)} of {summary['examples'][split]} predictions")
    pairs = list(map(get_task_type(summary["kind"]).parse_prediction, records))
    unseen = np.array(["seen" not in record for record in records])
    return Predictions([example for example, _ in pairs], [predicted for _, predicted in pairs], unseen)
