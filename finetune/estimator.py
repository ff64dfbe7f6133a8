"""The base class of encoder fine-tuning and of the baselines."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path

from finetune.data import TrainingData
from finetune.inference.base import ModelMetadata, TaskModel
from finetune.settings import FinetuneSettings


class Estimator(ABC):
    """The constructor does the preprocessing that all seeds share."""

    def __init__(self, method: str, settings: FinetuneSettings, data: TrainingData) -> None:
        self.settings, self.data = settings, data
        self.metadata = ModelMetadata(method, data.kind, data.tasks[0].labels, data.output_labels, settings)
        self.other_metadata = [_describe_head(method, settings, head) for head in data.split_by_head()[1:]]
        """One for each additional head."""

    @classmethod
    def resolve_settings(cls, settings: FinetuneSettings, data: TrainingData) -> FinetuneSettings:
        """Apply the recipe's defaults to the settings that are None."""
        return settings

    @classmethod
    def get_worker_count(cls, settings: FinetuneSettings) -> int:
        """The default number of seeds to train in parallel."""
        return 1

    @abstractmethod
    def fit(self, seed: int, log_directory: Path | None) -> TaskModel: ...


def _describe_head(method: str, settings: FinetuneSettings, data: TrainingData) -> ModelMetadata:
    """Attention pooling works with any shared encoder, even one whose first token attends only to its neighbors."""
    settings = replace(settings, head="standard" if data.task_type.is_word_level else "attention")
    return ModelMetadata(method, data.kind, data.tasks[0].labels, data.output_labels, settings)
