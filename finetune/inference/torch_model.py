"""Running a torch network, which maps `(input_ids, attention_mask)` to logits for each window or each token."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from finetune.heads import TASK_HEADS
from finetune.inference.base import ModelMetadata, TaskModel
from finetune.inference.encoding import (
    EncodedExample,
    ExampleEncoder,
    FinetuneBatch,
    batch_by_token_budget,
    collate_windows,
)
from lugha_core.models.hardware import MAX_TOKENS_PER_BATCH, autocast, copy_to_device
from lugha_core.tasks.base import TaskType
from lugha_core.tasks.example import Example

# Not cuDNN, the default on some GPUs, which compiles a kernel for each batch shape.
_ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class TorchTaskModel(TaskModel):
    is_multithreaded = True

    def __init__(self, metadata: ModelMetadata, network: nn.Module, example_encoder: ExampleEncoder, **info: Any):
        super().__init__(metadata, **info)
        self.network, self.example_encoder = network, example_encoder

    def _compute_log_probs(self, examples: Sequence[Example]) -> np.ndarray:
        encoded, pad_id = self.example_encoder.encode_examples(examples), self.example_encoder.tokenizer.pad_token_id
        # In float32, a prediction does not depend on its batch.
        return compute_log_probs(self.network, encoded, self.metadata.task_type, pad_id, "fp32")


def get_device(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def find_separators(input_ids: Tensor, attention_mask: Tensor) -> Tensor:
    """A mask of the separator tokens. Every window ends in one, and no text encodes to one."""
    return input_ids == input_ids.gather(1, attention_mask.sum(1, keepdim=True) - 1)


def compute_token_type_ids(input_ids: Tensor, attention_mask: Tensor) -> Tensor:
    """1 after a window's first separator. It reads nothing on the host, so a CUDA graph can capture it."""
    separators = find_separators(input_ids, attention_mask).long()
    return (separators.cumsum(1) - separators).clamp(max=1) * attention_mask


def run_network(network: nn.Module, batch: FinetuneBatch, precision: str) -> Tensor:
    """A float32 row for each of `batch.target_indices`."""
    with autocast(batch.input_ids.device, precision), sdpa_kernel(_ATTENTION_BACKENDS):
        return network(batch.input_ids, batch.attention_mask).flatten(0, -2).float()


def pool_target_logits(logits: Tensor, batch: FinetuneBatch) -> tuple[Tensor, Tensor]:
    """For each of `batch.target_ids`, the sum of its outputs' logits, and their count."""
    # The additional row collects the outputs that score no target.
    sums = logits.new_zeros(len(batch.target_ids) + 1, logits.shape[1]).index_add(0, batch.target_indices, logits)
    counts = torch.zeros_like(sums[:, :1]).index_add_(0, batch.target_indices, torch.ones_like(logits[:, :1]))
    return sums[:-1], counts[:-1]


@torch.no_grad()
def compute_pooled_outputs(
    network: nn.Module, examples: Sequence[EncodedExample], pad_id: int, precision: str
) -> Tensor:
    """One row for each target: the mean of its outputs over subwords and windows, summed over views."""
    network.eval()
    device, target_count = get_device(network), 1 + max(examples[-1][0][-1].target_ids)
    logits = torch.zeros((), device=device)
    for view in zip(*examples, strict=True):
        windows = sorted((window for example in view for window in example), key=lambda window: len(window.input_ids))
        totals = None
        for group in batch_by_token_budget(windows, MAX_TOKENS_PER_BATCH[device.type], lambda w: (1, len(w.input_ids))):
            arrays = collate_windows(group, pad_id)
            batch = FinetuneBatch(*(copy_to_device(torch.from_numpy(array), device) for array in arrays))
            pooled = torch.cat(pool_target_logits(run_network(network, batch, precision), batch), dim=1)
            totals = pooled.new_zeros(target_count, pooled.shape[1]) if totals is None else totals
            totals[batch.target_ids] += pooled
        assert totals is not None
        logits = logits + totals[:, :-1] / totals[:, -1:]
    return logits


@torch.no_grad()
def compute_log_probs(
    network: nn.Module, examples: Sequence[EncodedExample], task_type: TaskType, pad_id: int, precision: str
) -> np.ndarray:
    logits, device = compute_pooled_outputs(network, examples, pad_id, precision), get_device(network)
    if module := get_sentence_module(network):
        sentences = logits.split(count_sentence_lengths(examples))
        order = sorted(range(len(sentences)), key=lambda index: len(sentences[index]))
        outputs: dict[int, Tensor] = {}
        for indices in batch_by_token_budget(
            order, MAX_TOKENS_PER_BATCH[device.type], lambda i: (1, len(sentences[i]))
        ):
            lengths = [len(sentences[index]) for index in indices]
            vectors = torch.cat([sentences[index] for index in indices])
            rows = apply_sentence_module(module, vectors, torch.tensor(lengths, device=device))
            outputs |= zip(indices, rows.cpu().split(lengths), strict=True)
        logits = torch.cat([outputs[index] for index in range(len(sentences))])
    return TASK_HEADS[task_type.default_head].compute_log_probs(logits).cpu().numpy()


def get_sentence_module(network: nn.Module) -> nn.Module | None:
    """A network with such a module outputs hidden states, which the module maps to logits after pooling."""
    return getattr(network, "sentence_module", None)


def count_sentence_lengths(examples: Sequence[EncodedExample]) -> list[int]:
    """In words, and in the order of the examples' target ids, which is that of the pooled rows."""
    spans = sorted((views[0][0].target_ids[1], max(views[0][-1].target_ids)) for views in examples)
    return [last - first + 1 for first, last in spans]


def pad_sentences(word_vectors: Tensor, sentence_lengths: Tensor) -> tuple[Tensor, Tensor]:
    """`word_vectors` has a row for each word. Returns them as (sentence, position, feature), and the word mask."""
    word_mask = torch.arange(int(sentence_lengths.max()), device=word_vectors.device) < sentence_lengths[:, None]
    padded = word_vectors.new_zeros(*word_mask.shape, word_vectors.shape[1]).index_put((word_mask,), word_vectors)
    return padded, word_mask


def apply_sentence_module(module: nn.Module, word_vectors: Tensor, sentence_lengths: Tensor) -> Tensor:
    """`word_vectors` and the result have a row for each word."""
    padded, word_mask = pad_sentences(word_vectors, sentence_lengths)
    return module(padded, word_mask)[word_mask]


def count_parameters(network: nn.Module) -> dict[str, int]:
    return {
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "trainable_parameters": sum(weight.numel() for weight in network.parameters() if weight.requires_grad),
    }
