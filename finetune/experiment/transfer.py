"""Cross-lingual transfer: labeled examples in related languages join the target task's training split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from finetune.data import TrainingData
from finetune.settings import FinetuneSettings
from lugha_core.datasets.loading import TaskDataset, load_task_dataset
from lugha_core.errors import UserError
from lugha_core.runs.progress import log
from lugha_core.tasks.example import Example


@dataclass(frozen=True)
class TargetTask:
    """`settings.task`, together with `settings.transfer_from`."""

    dataset: TaskDataset
    """Under zero-shot transfer, it has the related training splits, and their dev splits unless it has its own."""
    related_datasets: list[TaskDataset]
    zero_shot: dict[str, bool] | None = None

    @classmethod
    def load(cls, settings: FinetuneSettings) -> Self:
        target, related = load_task_dataset(settings.task), list(map(load_task_dataset, settings.transfer_from or ()))
        for dataset in related:
            if dataset.require_trainable().kind != target.kind:
                raise UserError(
                    f"{dataset.name} is a {dataset.kind} task, so it cannot help {target.name} ({target.kind})"
                )
        # A task that is its own source stands in for a language without any labels.
        is_substitute = settings.task in (settings.transfer_from or ())
        if not related or (target.train and not is_substitute):
            return cls(target, related)
        train = [example for dataset in related for example in dataset.train]
        _require_shared_labels(replace(target, train=target.test), train, related[0].name)
        dev = target.dev or [example for dataset in related for example in dataset.dev]
        zero_shot = {"has_target_dev": bool(target.dev) and not is_substitute, "has_target_test": not is_substitute}
        return cls(replace(target, train=train, dev=dev), related, zero_shot)

    def add_related_examples(
        self, data: TrainingData, settings: FinetuneSettings, held_out: Sequence[Example] = ()
    ) -> TrainingData:
        """`data` holds `dataset`. Copies of its dev and test splits, and of `held_out`, are dropped."""
        if self.zero_shot or not self.related_datasets:
            return data
        examples = [example for dataset in self.related_datasets for example in _map_labels(dataset, self.dataset)]
        related = TrainingData.from_tasks([replace(self.dataset, train=examples)], settings.normalise, held_out).train
        labels = data.task_type.list_output_labels(self.dataset.train + related)
        return replace(data, tasks=[replace(data.tasks[0], labels=labels, related=related)])

    def describe_transfer(self, data: TrainingData) -> dict[str, Any]:
        """For the summary."""
        if not self.related_datasets:
            return {}
        examples = data.tasks[0].train if self.zero_shot else data.tasks[0].related
        names = [dataset.name for dataset in self.related_datasets]
        return {"transfer": {"tasks": names, "examples": len(examples), "zero_shot": self.zero_shot}}


def load_planning_data(settings: FinetuneSettings) -> tuple[TaskDataset, TrainingData]:
    """For cost estimates: the task, and the examples of each epoch."""
    target = TargetTask.load(settings)
    data = target.add_related_examples(TrainingData.from_tasks([target.dataset], settings.normalise), settings)
    return target.dataset, data.merge_related(settings.target_repeats)


def _map_labels(source: TaskDataset, target: TaskDataset) -> list[Example]:
    """An entity of a type that `target` lacks becomes O. An example with any other such label is dropped."""
    _require_shared_labels(target, source.train, source.name)
    labels, get_class, examples = set(target.labels), target.task_type.get_label_class, source.train
    if target.task_type.has_spans:
        source_types, target_types = (set(map(get_class, dataset.labels)) for dataset in (source, target))
        if missing_types := sorted(target_types - source_types):
            log.warning("%s lacks the entity types %s, so it may lower their recall", source.name, missing_types)
        examples = [
            replace(example, labels=tuple(tag if get_class(tag) in target_types else "O" for tag in example.labels))
            for example in examples
        ]
    if not (examples := [example for example in examples if labels.issuperset(example.labels)]):
        raise UserError(f"every example of {source.name} has a label that {target.name} lacks; use one tag set")
    return examples


def _require_shared_labels(target: TaskDataset, examples: list[Example], source_name: str) -> None:
    if len({label for example in examples for label in example.labels}.intersection(target.labels)) < min(
        2, len(target.labels)
    ):
        raise UserError(
            f"{source_name} shares too few labels with {target.name}, such as {target.labels[:5]}; use one tag set"
        )
