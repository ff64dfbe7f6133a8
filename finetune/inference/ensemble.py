"""An ensemble: the weighted mean of its members' probabilities for each target."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from finetune.inference.base import ModelMetadata, TaskModel
from lugha_core.tasks.example import Example


class EnsembleModel:
    """Each member is an ordinary saved model, and applies its own text normalization."""

    def __init__(self, metadata: ModelMetadata, members: Sequence["TaskModel | EnsembleModel"]) -> None:
        self.metadata, self._members = metadata, members
        self.is_multithreaded: bool = any(member.is_multithreaded for member in members)

    def predict_log_probs(self, examples: Sequence[Example], labels: Sequence[str]) -> np.ndarray:
        log_probs = [member.predict_log_probs(examples, labels) for member in self._members]
        return average_probabilities(log_probs, self.metadata.details["weights"])


def create_ensemble_directory(directory: Path, member: ModelMetadata, weights: list[float]) -> list[Path]:
    """Write the metadata of an ensemble of models like `member`, and return the paths for its members."""
    metadata = replace(member, method="ensemble", outputs=member.labels, details={"weights": weights})
    (directory / "members").mkdir(parents=True)
    metadata.write(directory)
    return list_member_directories(metadata, directory)


def list_member_directories(metadata: ModelMetadata, directory: Path) -> list[Path]:
    return [directory / "members" / str(index) for index in range(len(metadata.details["weights"]))]


def average_probabilities(log_probs: Sequence[np.ndarray], weights: Sequence[float] | None = None) -> np.ndarray:
    """Both the inputs and the result are log-probabilities."""
    if len(log_probs) == 1:
        return log_probs[0]
    mean = np.average(np.exp(np.array(log_probs, np.float64)), axis=0, weights=weights)
    return np.log(mean.clip(min=1e-300))
