"""One fine-tuning update: the host prepares tensors, and the device part can replay as a CUDA graph."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from finetune.heads.base import SENTENCE_MODULE_OPTIONS, TaskHead
from finetune.inference.encoding import (
    EncodedExample,
    ExampleEncoder,
    FinetuneBatch,
    batch_by_token_budget,
    collate_windows,
)
from finetune.inference.torch_model import (
    apply_sentence_module,
    count_sentence_lengths,
    get_device,
    get_sentence_module,
    pool_target_logits,
    run_network,
)
from finetune.settings import TrainingSettings
from finetune.training.augmentation import mask_input_tokens
from finetune.training.batching import get_bucket_shape, get_example_shape
from finetune.training.losses import LossTargets, compute_continuation_loss, compute_loss
from lugha_core.models.cuda_graph import GraphedFunction, uses_cuda_graphs
from lugha_core.models.hardware import MAX_TOKENS_PER_BATCH, copy_to_device
from lugha_core.models.optimization import WeightUpdater, build_parameter_groups

MicroBatch = tuple[list[FinetuneBatch], LossTargets, list[Tensor]]
"""A batch for each view, their common targets and, for a sentence module, one tensor of sentence lengths."""


class FinetuneStep:
    def __init__(self, network: Any, head: TaskHead, settings: TrainingSettings, encoder: ExampleEncoder) -> None:
        self._network, self._head, self._settings, self._encoder = network, head, settings, encoder
        self._device, optimizers = get_device(network), _create_optimizers(network, settings)
        parameters = [item for optimizer in optimizers for group in optimizer.param_groups for item in group["params"]]
        self._updater = WeightUpdater(optimizers, parameters, settings.precision, settings.clip_norm)
        self._update: Callable[[Any], Tensor] = self._copy_and_update
        is_capturable = getattr(network, "supports_cuda_graphs", False) and optimizers[0].defaults.get("fused")
        is_capturable = is_capturable and not (network.sentence_module or network.other_heads)
        self._uses_buckets = uses_cuda_graphs(self._device, default=True) and is_capturable and encoder.view_count == 1
        if self._uses_buckets:
            self._updater.make_capturable()
            self._update = GraphedFunction(self._compute_update, self._device)

    def copy_for_head(self, network: Any, head: TaskHead, settings: TrainingSettings) -> Self:
        """The step of one of the network's `other_heads`, which shares the optimizers."""
        step = copy.copy(self)
        step._network, step._head, step._settings, step._update = network, head, settings, step._copy_and_update
        return step

    def run_step(
        self, examples: Sequence[EncodedExample], targets: LossTargets, step_count: int, learning_rate_factor: float
    ) -> Tensor:
        """Returns the loss. `targets` and `step_count` are those of the whole epoch."""
        groups = batch_by_token_budget(examples, MAX_TOKENS_PER_BATCH[self._device.type], get_example_shape)
        micro_batches = [self._collate_micro_batch(group, targets) for group in groups]
        self._updater.set_learning_rate_factor(learning_rate_factor)
        return self._update((micro_batches, torch.tensor([step_count, len(targets.labels)], dtype=torch.float32)))

    def _collate_micro_batch(self, examples: Sequence[EncodedExample], targets: LossTargets) -> MicroBatch:
        pad_id, batches = self._encoder.tokenizer.pad_token_id, []
        for view in zip(*examples, strict=True):
            windows = [window for example in view for window in example]
            shape = get_bucket_shape(windows, self._encoder.max_length) if self._uses_buckets else None
            batches.append(FinetuneBatch(*map(torch.from_numpy, collate_windows(windows, pad_id, shape))))
        lengths = [torch.tensor(count_sentence_lengths(examples))] if get_sentence_module(self._network) else []
        return batches, targets.select_rows(batches[0].target_ids), lengths

    def _copy_and_update(self, inputs: Any) -> Tensor:
        return self._compute_update(tree_map(lambda tensor: copy_to_device(tensor, self._device), inputs))

    def _compute_update(self, inputs: tuple[list[MicroBatch], Tensor]) -> Tensor:
        micro_batches, (step_count, target_count) = inputs
        total_loss = torch.zeros((), device=self._device)
        for batches, targets, lengths in micro_batches:
            outputs = [self._run_network(batch) for batch in batches]
            logits = [sums / counts.clamp(min=1) for sums, counts in map(pool_target_logits, outputs, batches)]
            if len(logits) > 1:  # Each view must be correct alone, and so must their sum.
                logits.append(torch.stack(logits).sum(0))
            if module := get_sentence_module(self._network):
                logits = [apply_sentence_module(module, vectors, *lengths) for vectors in logits]
            loss = torch.stack([compute_loss(self._head, self._settings, item, targets) for item in logits]).sum()
            if len(targets.continuations):
                loss = loss + compute_continuation_loss(self._head, self._settings, outputs[0], batches[0], targets)
            # Batches are sorted by length, so a mean within each would favor the words of short sentences.
            loss = loss * step_count / target_count
            self._updater.scaler.scale(loss).backward()
            total_loss += loss.detach()
        self._updater.update_weights()
        return total_loss

    def _run_network(self, batch: FinetuneBatch) -> Tensor:
        batch = mask_input_tokens(batch, self._settings.input_mask_rate, self._encoder.tokenizer.mask_token_id)
        return run_network(self._network, batch, self._settings.precision)


def _create_optimizers(network: Any, settings: TrainingSettings) -> list[torch.optim.Optimizer]:
    sentence_modules = filter(None, map(get_sentence_module, network.modules()))
    separate = dict.fromkeys(parameter for module in sentence_modules for parameter in module.parameters())
    parameters = [
        parameter for parameter in network.parameters() if parameter.requires_grad and parameter not in separate
    ]
    optimizers = [_create_optimizer(network, parameters, settings)]
    if separate:
        optimizers.append(torch.optim.AdamW(list(separate), **SENTENCE_MODULE_OPTIONS, eps=1e-6, fused=True))
    return optimizers


def _create_optimizer(network: Any, parameters: list[Tensor], settings: TrainingSettings) -> torch.optim.Optimizer:
    if settings.optimizer == "adadelta":
        return torch.optim.Adadelta(parameters, lr=settings.learning_rate, rho=0.95, eps=1e-7)
    optimizer_class, weight_decay = (torch.optim.Adam, 2 * settings.l2) if settings.l2 else (torch.optim.AdamW, 0.01)
    # Token embeddings do not decay, so those that the task lacks keep the same scale as the others.
    groups = build_parameter_groups(parameters, weight_decay, exempt=network.get_input_embeddings().parameters())
    return optimizer_class(groups, lr=settings.learning_rate, betas=(0.9, settings.beta2), eps=1e-6, fused=True)
