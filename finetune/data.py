"""The data that an estimator receives: train, dev and unlabeled examples, but never a test split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import polars as pl

from finetune.normalization import Normalization, normalize_examples
from lugha_core.datasets.loading import TaskDataset
from lugha_core.datasets.splits import drop_copies, make_stratified_folds
from lugha_core.errors import UserError
from lugha_core.tasks import TaskType, get_task_type
from lugha_core.tasks.example import Example, collect_texts
from lugha_core.text.contamination import ContaminationMatcher
from lugha_core.text.normalization import build_match_keys

# By default, the target language is repeated until it has this many examples for each one in a related language.
_TARGET_RATIO, _MAX_TARGET_REPEATS = 0.33, 10


@dataclass(frozen=True)
class PseudoLabeledDataset:
    examples: list[Example]
    """Labeled with the argmax of `soft_targets`."""
    soft_targets: list[np.ndarray]
    """For each example, probabilities with shape (targets, labels). Empty if only the labels are learned."""
    epoch_fraction: float = 1.0
    """The fraction of the examples that one epoch reads."""

    def get_shard(self, epoch: int) -> "PseudoLabeledDataset":
        """Successive epochs cycle through one random order of the examples."""
        size = math.ceil(self.epoch_fraction * len(self.examples))
        order = np.random.default_rng(0).permutation(len(self.examples))
        indices = order.take(range(epoch * size, (epoch + 1) * size), mode="wrap")
        soft_targets = [self.soft_targets[i] for i in indices] if self.soft_targets else []
        return PseudoLabeledDataset([self.examples[i] for i in indices], soft_targets)


@dataclass(frozen=True)
class ExternalLabels:
    """The predictions of the models in `FinetuneSettings.teachers`."""

    example_mask: np.ndarray
    """The examples of `TrainingData.unlabeled` that they labeled."""
    log_probs: dict[str, tuple[np.ndarray, np.ndarray]]
    """By teacher name: for the dev split, and for those examples."""


@dataclass(frozen=True)
class TaskSplits:
    """One task or language. Its predictions are restricted to its own `labels`."""

    kind: str
    labels: list[str]
    train: list[Example]
    dev: list[Example]
    related: list[Example] = field(default_factory=list)
    """Training examples in related languages, which no fold validates on. `merge_related` adds them to `train`."""

    @property
    def task_type(self) -> TaskType:
        return get_task_type(self.kind)


@dataclass(frozen=True)
class TrainingData:
    tasks: list[TaskSplits]
    unlabeled: list[Example] = field(default_factory=list)
    """For self-training."""
    corpus: pl.DataFrame | None = None
    """The sample from which `unlabeled` was selected; also the source of capitalization and topic statistics."""
    external_labels: ExternalLabels | None = None

    @classmethod
    def from_tasks(
        cls,
        datasets: Sequence[TaskDataset],
        normalization: Normalization,
        held_out: Sequence[Example] = (),
        official_split: bool = False,
    ) -> "TrainingData":
        """Drop the training examples that copy `held_out` or the dev or test split of any of `datasets`.

        With `official_split`, a dataset keeps the copies of its own dev and test splits.
        """
        tasks = []
        for dataset in datasets:
            train, others = dataset.require_trainable().train, [other for other in datasets if other is not dataset]
            if excluded := [*held_out, *(example for other in others for example in other.dev + other.test)]:
                matcher = ContaminationMatcher(collect_texts(excluded))
                train = list(compress(train, ~matcher.find_matches(build_match_keys(collect_texts(train)))))
            if not train:
                raise UserError(f"all of the training text of {dataset.name} is another task's dev or test text")
            if not official_split:
                train = drop_copies(train, dataset.dev + dataset.test + dataset.unlabeled)
                if len({label for example in train for label in example.labels}) < 2:
                    raise UserError(
                        f"the training split of {dataset.name} copies its dev or test text: {len(train)} examples "
                        "remain, with fewer than two labels. Use distinct files, or --official-split to keep the copies"
                    )
            train, dev = (normalize_examples(split, normalization) for split in (train, dataset.dev))
            tasks.append(TaskSplits(dataset.kind, dataset.output_labels, train, dev))
        return cls(tasks)

    @property
    def kind(self) -> str:
        return self.tasks[0].kind

    @property
    def task_type(self) -> TaskType:
        return self.tasks[0].task_type

    @property
    def output_labels(self) -> list[str]:
        """The first head's labels: the union over its tasks, starting with those of the first task."""
        return list(dict.fromkeys(label for task in self.split_by_head()[0].tasks for label in task.labels))

    def split_by_head(self) -> list["TrainingData"]:
        """The data of each head. The unlabeled examples belong to the first."""
        tasks = [task for task in self.tasks if task.task_type.shares_head(self.task_type)]
        others = [task for task in self.tasks if not task.task_type.shares_head(self.task_type)]
        return [replace(self, tasks=tasks), *(TrainingData(others).split_by_head() if others else [])]

    @property
    def train(self) -> list[Example]:
        return [example for task in self.tasks for example in task.train + task.related]

    def merge_related(self, target_repeats: int | None) -> "TrainingData":
        """Merge the first task's related examples with `target_repeats` copies of its own; None selects the count."""
        if not (task := self.tasks[0]).related:
            return self
        repeats = target_repeats or min(
            math.ceil(_TARGET_RATIO * len(task.related) / len(task.train)), _MAX_TARGET_REPEATS
        )
        return replace(self, tasks=[replace(task, train=repeats * task.train + task.related, related=[])])

    def split_folds(
        self, fold_count: int, official_split: bool = False
    ) -> list[tuple["TrainingData", list[list[Example]]]]:
        """For each fold, return its training data and each task's validation examples."""
        folds = []
        for splits in zip(*(make_stratified_folds(task.train, fold_count) for task in self.tasks), strict=True):
            if not official_split:
                splits = tuple((drop_copies(train, validation), validation) for train, validation in splits)
            if not all(train and validation for train, validation in splits):
                raise UserError(f"there are too few distinct training examples for {fold_count} folds; lower --folds")
            tasks = [replace(task, train=train) for task, (train, _) in zip(self.tasks, splits, strict=True)]
            folds.append((replace(self, tasks=tasks), [validation for _, validation in splits]))
        return folds
