"""The one fine-tuning loop, for encoders, adapters and the neural baselines."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from finetune.data import PseudoLabeledDataset, TaskSplits, TrainingData
from finetune.heads import TASK_HEADS
from finetune.inference.encoding import EncodedExample, ExampleEncoder
from finetune.inference.torch_model import compute_log_probs
from finetune.settings import TrainingSettings
from finetune.training.augmentation import replace_mentions
from finetune.training.batching import make_length_grouped_batches
from finetune.training.losses import LossTargets, build_loss_targets
from finetune.training.oversampling import oversample_indices
from finetune.training.train_step import FinetuneStep
from lugha_core.evaluation.metrics import evaluate_log_probs
from lugha_core.models.optimization import make_divergence_error
from lugha_core.runs.progress import progress_bar
from lugha_core.runs.tensorboard import TensorBoardLogger
from lugha_core.tasks.example import Example, count_example_words
from lugha_core.tokenization.backend import compute_tokenization_stats

_WARMUP_FRACTION = 0.1


@dataclass(frozen=True)
class BestCheckpoint:
    epoch: int = 0
    dev_score: float = -1.0
    margin: float = 0.0
    """The gain on dev that a later epoch needs to replace this one."""


class FinetuneTrainer:
    def __init__(self, data: TrainingData, example_encoder: ExampleEncoder) -> None:
        """With several heads, the network has one in `other_heads` for each group of tasks after the first."""
        data, *others = data.split_by_head()
        self._other_trainers = [FinetuneTrainer(other, example_encoder) for other in others]
        self._data, self._encoder, self._tokenizer = data, example_encoder, example_encoder.tokenizer
        self._head = TASK_HEADS[data.task_type.default_head]
        self._train = example_encoder.encode_examples(data.train)
        self._dev = [example_encoder.encode_examples(task.dev) for task in data.tasks]

    @cached_property
    def used_token_ids(self) -> set[int]:
        unlabeled = self._encoder.encode_examples(self._data.unlabeled) if self._data.unlabeled else []
        views = (view for split in (self._train, *self._dev, unlabeled) for example in split for view in example)
        token_ids = set(self._tokenizer.all_special_ids).union(*(window.input_ids for view in views for window in view))
        return token_ids.union(*(trainer.used_token_ids for trainer in self._other_trainers))

    @cached_property
    def tokenization_stats(self) -> dict[str, float]:
        """Over the training examples that were not truncated."""
        rows, word_count, train = [], 0, self._data.train
        for example, encoded, example_word_count in zip(train, self._train, count_example_words(train), strict=True):
            token_ids = [token_id for window in encoded[0] for token_id in window.input_ids[1:-1]]
            if example.words or len(token_ids) != self._encoder.max_text_tokens:
                rows.append(token_ids)
                word_count += example_word_count
        stats = compute_tokenization_stats(rows, word_count, self._tokenizer.unk_token_id)
        return {"pieces_per_word": stats.fertility, "unknown_rate": stats.unknown_rate} if word_count else {}

    def fit(
        self,
        network: nn.Module,
        settings: TrainingSettings,
        seed: int,
        log_directory: Path | None,
        previous: BestCheckpoint | None = None,
        pseudo_labeled: PseudoLabeledDataset | None = None,
    ) -> BestCheckpoint:
        """Train, and leave the network at its best epoch on dev, which may be the `previous` phase's."""
        best_weights, note, losses = _copy_trainable_state(network) if previous else {}, "", []
        best = previous = previous or BestCheckpoint()
        with (
            TensorBoardLogger(log_directory, previous.epoch + 1) as logger,
            progress_bar("Self-training" if pseudo_labeled else "Fine-tuning") as update_progress,
        ):
            for epochs_done, loss in self.iterate_steps(network, settings, seed, pseudo_labeled):
                losses.append(loss)
                update_progress(epochs_done / settings.epochs, note)
                if not epochs_done.is_integer():
                    continue
                epoch = previous.epoch + int(epochs_done)
                mean_loss, losses = torch.stack(losses).mean().item(), []
                if not math.isfinite(mean_loss):
                    raise make_divergence_error(epoch, "epoch")
                dev_score = self.compute_dev_score(network, settings)
                logger.log_scalars(epoch, "train", {"loss": mean_loss})
                logger.log_scalars(epoch, "dev", {self._data.task_type.primary_metric: dev_score})
                note = f"dev {dev_score:.3f}"
                if dev_score >= best.dev_score + best.margin:
                    best, best_weights = BestCheckpoint(epoch, dev_score), _copy_trainable_state(network)
                elif epoch - best.epoch == settings.patience:
                    break
        network.load_state_dict(best_weights, strict=False)
        return best

    def iterate_steps(
        self,
        network: nn.Module,
        settings: TrainingSettings,
        seed: int,
        pseudo_labeled: PseudoLabeledDataset | None = None,
    ) -> Iterator[tuple[float, Tensor]]:
        """Yield the epochs done and the loss after each step. Each epoch takes the next shard of `pseudo_labeled`."""
        rng, train_step = np.random.default_rng(seed), FinetuneStep(network, self._head, settings, self._encoder)
        heads = [(self, settings, train_step)]
        for trainer, head_network in self._list_heads(network)[1:]:
            head_settings = _resolve_head_settings(settings, trainer._data)
            heads.append((trainer, head_settings, train_step.copy_for_head(head_network, trainer._head, head_settings)))
        for epoch in range(settings.epochs):
            network.train()
            shard, steps = pseudo_labeled and pseudo_labeled.get_shard(epoch), []
            for trainer, head_settings, head_step in heads:
                examples, targets = trainer._build_epoch(head_settings, rng, shard if trainer is self else None)
                batches = make_length_grouped_batches(examples, settings.batch_size, rng)
                steps += [partial(head_step.run_step, batch, targets, len(batches)) for batch in batches]
            if self._other_trainers:
                steps = [steps[index] for index in rng.permutation(len(steps))]
            for index, run_step in enumerate(steps):
                progress = (epoch + (index + 0.5) / len(steps)) / settings.epochs
                yield epoch + (index + 1) / len(steps), run_step(_compute_schedule_factor(settings, progress))

    def predict_log_probs(
        self, network: nn.Module, settings: TrainingSettings, examples: Sequence[Example]
    ) -> np.ndarray:
        """In the precision of training."""
        encoded = self._encoder.encode_examples(examples)
        return compute_log_probs(
            network, encoded, self._data.task_type, self._tokenizer.pad_token_id, settings.precision
        )

    def compute_dev_score(self, network: nn.Module, settings: TrainingSettings) -> float:
        heads = self._list_heads(network)
        return fmean(score for trainer, head in heads for score in trainer._compute_dev_scores(head, settings))

    def _list_heads(self, network: Any) -> list[tuple["FinetuneTrainer", nn.Module]]:
        return [(self, network), *((item, network.other_heads[item._data.kind]) for item in self._other_trainers)]

    def _build_epoch(
        self, settings: TrainingSettings, rng: np.random.Generator, shard: PseudoLabeledDataset | None
    ) -> tuple[list[EncodedExample], LossTargets]:
        output_labels = self._data.output_labels
        tasks = [(task.labels, _augment_train_split(task, settings, rng)) for task in self._data.tasks]
        tasks += [(output_labels, shard.examples)] if shard else []
        examples = [example for _, split in tasks for example in split]
        encoded = self._train if examples == self._data.train else self._encoder.encode_examples(examples)
        return encoded, build_loss_targets(
            self._head, settings, output_labels, tasks, shard.soft_targets if shard else ()
        )

    def _compute_dev_scores(self, network: nn.Module, settings: TrainingSettings) -> list[float]:
        scores = []
        for task, encoded in zip(self._data.tasks, self._dev, strict=True):
            task_type = task.task_type
            log_probs = compute_log_probs(network, encoded, task_type, self._tokenizer.pad_token_id, settings.precision)
            log_probs = task_type.select_label_columns(log_probs, self._data.output_labels, task.labels)
            _, result = evaluate_log_probs(task_type, task.labels, task.dev, log_probs, settings.decoding == "valid")
            scores.append(result.metrics[task_type.primary_metric])
        return scores


def _resolve_head_settings(settings: TrainingSettings, data: TrainingData) -> TrainingSettings:
    """The recipe resolved `settings` for the first head. Class balancing suits only one label for each text."""
    if data.task_type.has_one_label_per_text:
        return settings
    return replace(settings, oversampling=None, loss="cross-entropy" if settings.loss == "weighted" else settings.loss)


def _augment_train_split(task: TaskSplits, settings: TrainingSettings, rng: np.random.Generator) -> list[Example]:
    if settings.oversampling:
        classes = [example.labels for example in task.train]
        return [task.train[index] for index in oversample_indices(classes, settings.oversampling_ratio, rng)]
    if settings.entity_swap_rate and task.task_type.has_spans:
        return replace_mentions(task.train, settings.entity_swap_rate, rng)
    return task.train


def _copy_trainable_state(network: nn.Module) -> dict[str, Tensor]:
    frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
    return {name: tensor.clone() for name, tensor in network.state_dict().items() if name not in frozen}


def _compute_schedule_factor(settings: TrainingSettings, progress: float) -> float:
    if settings.schedule == "constant":
        return 1
    return min(progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION))
