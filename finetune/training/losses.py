"""Cross-entropy over any head, weighted by class or focal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from finetune.heads.base import TaskHead
from finetune.inference.encoding import FinetuneBatch
from finetune.settings import TrainingSettings
from finetune.training.augmentation import find_text_tokens
from lugha_core.tasks.example import Example

_FOCAL_GAMMA = 2


class LossTargets(NamedTuple):
    """Each tensor but `continuations` has a row for each target."""

    labels: Tensor
    weights: Tensor
    label_mask: Tensor
    continuations: Tensor
    """For each label, the index of the label that a word's later subwords learn. Empty if they learn none."""

    def select_rows(self, target_ids: Tensor) -> "LossTargets":
        """The id -1 marks padding, which gets the weight zero."""
        labels, weights, label_mask = (tensor[target_ids] for tensor in self[:3])
        weights[target_ids < 0] = 0
        return LossTargets(labels, weights, label_mask, self.continuations)


def build_loss_targets(
    head: TaskHead,
    settings: TrainingSettings,
    output_labels: Sequence[str],
    tasks: Sequence[tuple[Sequence[str], Sequence[Example]]],
    soft_targets: Sequence[np.ndarray] = (),
) -> LossTargets:
    """`tasks` holds each task's labels and examples. `soft_targets` replace the labels of the last task."""
    labels, counts = head.encode_labels([example for _, examples in tasks for example in examples], output_labels)
    class_weights = compute_class_weights(counts) if settings.loss == "weighted" else torch.ones(counts.shape)
    weights = class_weights.gather(0, labels)
    if soft_targets:
        distributions = torch.from_numpy(np.concatenate(soft_targets))
        labels = torch.cat([nn.functional.one_hot(labels[: -len(distributions)], len(output_labels)), distributions])
    target_counts = torch.tensor([sum(example.target_count for example in examples) for _, examples in tasks])
    label_masks = torch.tensor([[label in task_labels for label in output_labels] for task_labels, _ in tasks])
    continuations = torch.tensor(
        _list_continuations(output_labels) if settings.pieces == "each" else [], dtype=torch.long
    )
    return LossTargets(labels, weights, label_masks.repeat_interleave(target_counts, dim=0), continuations)


def compute_loss(head: TaskHead, settings: TrainingSettings, logits: Tensor, targets: LossTargets) -> Tensor:
    """The sum over the targets."""
    log_likelihood = head.compute_log_likelihood(logits, targets.labels, targets.label_mask)
    if focal_weight := {"focal": 1.0, "mixed": settings.focal_share}.get(settings.loss):
        log_likelihood = log_likelihood * (focal_weight * (1 - log_likelihood.exp()) ** _FOCAL_GAMMA + 1 - focal_weight)
    return -(targets.weights * log_likelihood).sum()


def compute_continuation_loss(
    head: TaskHead, settings: TrainingSettings, logits: Tensor, batch: FinetuneBatch, targets: LossTargets
) -> Tensor:
    """The loss of the subwords after each word's first. `logits` has a row for each token of `batch`."""
    is_first = batch.target_indices < len(batch.target_ids)
    # A subword belongs to the word of the nearest first subword before it.
    first_positions = (torch.arange(len(is_first), device=is_first.device) * is_first).cummax(0).values
    word_indices = batch.target_indices[first_positions].clamp(max=len(batch.target_ids) - 1)
    is_text = find_text_tokens(batch).flatten()
    subword_counts = torch.zeros_like(targets.weights).index_add_(0, word_indices, is_text.float())
    weights = (targets.weights / subword_counts.clamp(min=1))[word_indices] * (is_text & ~is_first)
    labels, continuations = targets.labels[word_indices], targets.continuations
    labels = (
        torch.zeros_like(labels).index_add_(1, continuations, labels) if labels.ndim == 2 else continuations[labels]
    )
    label_mask = torch.ones_like(logits, dtype=torch.bool)
    return compute_loss(head, settings, logits, LossTargets(labels, weights, label_mask, continuations))


def _list_continuations(labels: Sequence[str]) -> list[int]:
    """`I-X` for `B-X`, which is what the aggregation of transformers' pipeline expects."""
    inner_labels = (f"I-{label[2:]}" if label.startswith("B-") else label for label in labels)
    return [labels.index(inner) if inner in labels else index for index, inner in enumerate(inner_labels)]


def compute_class_weights(counts: Tensor) -> Tensor:
    """Weights under which every class counts equally; zero for a class that is absent."""
    return torch.where(counts > 0, counts.sum(0) / (len(counts) * counts), 0.0)
