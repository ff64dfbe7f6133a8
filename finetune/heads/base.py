"""The interface between a network's logits and a task's labels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from finetune.settings import SENTENCE_MODULE_DROPOUT
from lugha_core.tasks.example import Example

# A sentence module has no pretraining, so it needs a higher learning rate than any encoder.
SENTENCE_MODULE_OPTIONS: dict[str, Any] = {"lr": 3e-3, "betas": (0.9, 0.95), "weight_decay": 0.05}


class SentenceModule(nn.Module):
    """Maps the padded word vectors of whole sentences, and a word mask, to logits."""

    def __init__(self) -> None:
        super().__init__()
        self.dropout = nn.Dropout(SENTENCE_MODULE_DROPOUT)


class TaskHead(ABC):
    flops_per_word = 0.0
    """In training, where that is not negligible beside the encoder."""
    teacher_epoch_factor = 1
    """The recurrent teacher's epochs, relative to the encoder's."""

    def __init__(self, auto_class: Any, **config_overrides: Any) -> None:
        self.auto_class, self.config_overrides = auto_class, config_overrides

    def build_sentence_module(self, hidden_size: int, output_labels: Sequence[str]) -> SentenceModule | None:
        """For a head that scores whole sentences."""
        return None

    @abstractmethod
    def encode_labels(self, examples: Sequence[Example], output_labels: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The class indices, with a row for each target, and the count of each class along the first axis."""

    @abstractmethod
    def compute_log_likelihood(self, logits: Tensor, labels: Tensor, label_mask: Tensor) -> Tensor:
        """For each class index in `labels`. `label_mask` marks the outputs that each target's task has."""

    @abstractmethod
    def compute_log_probs(self, logits: Tensor) -> Tensor: ...
