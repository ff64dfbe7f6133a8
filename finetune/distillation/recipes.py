"""The recipe-dependent choice of unlabeled text and of teachers. Unlike the encoder recipes, it imports no torch."""

import math
from typing import Any

from finetune.data import TrainingData
from finetune.settings import FinetuneSettings
from lugha_core.models.sources import EncoderProvenance

# The words that each external teacher labels, by device type.
TEACHER_WORD_COUNTS = {"cpu": 300_000, "cuda": 1_000_000}
_LOW_COST_BATCH_SIZE, _LOW_COST_TEXT_TOKENS = 16, 256
_LOW_COST_WORD_LEVEL_STEPS, _LOW_COST_TEXT_LEVEL_STEPS = 800, 200


def get_default_corpora(settings: FinetuneSettings, provenance: EncoderProvenance) -> tuple[dict[str, Any], ...]:
    return () if settings.recipe == "paper" else provenance.corpora


def get_low_cost_defaults(settings: FinetuneSettings, data: TrainingData, layer_count: int) -> dict[str, Any]:
    """For a large encoder on a CPU."""
    is_word_level, batch_size = data.task_type.is_word_level, settings.batch_size or _LOW_COST_BATCH_SIZE
    step_count = _LOW_COST_WORD_LEVEL_STEPS if is_word_level else _LOW_COST_TEXT_LEVEL_STEPS
    # In so few steps, a head on the first token may never get past predicting one class.
    is_pooled = not any(task.task_type.is_word_level for task in data.tasks)
    return ({"head": "attention"} if is_pooled else {}) | {
        "batch_size": batch_size,
        "epochs": min(max(1, round(step_count / math.ceil(len(data.train) / batch_size))), 20),
        "frozen_layers": layer_count // 2,
        "learning_rate": 2e-4 if is_word_level else 1e-4,
        "max_pieces": _LOW_COST_TEXT_TOKENS,
    }
