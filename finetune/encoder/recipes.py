"""The two fine-tuning recipes for encoders. They resolve every setting that is None."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from finetune.data import TrainingData
from finetune.distillation.recipes import TEACHER_WORD_COUNTS, get_low_cost_defaults
from finetune.settings import FinetuneSettings, TrainingSettings
from lugha_core.errors import UserError
from lugha_core.models.architectures import get_architecture
from lugha_core.models.hardware import select_precision
from lugha_core.models.sources import EncoderProvenance
from lugha_core.runs.progress import log
from lugha_core.runs.settings import apply_defaults
from lugha_core.tasks import TaskType
from lugha_core.tasks.example import count_example_words

COMMON_DEFAULTS = {
    "optimizer": "adamw",
    "schedule": "linear",
    "input_mask_rate": 0.0,
    "entity_swap_rate": 0.0,
    "freeze_embeddings": False,
    "even_attention": False,
}
STUDENT_EPOCHS = 4
_MAX_SMALL_HIDDEN_SIZE = 512
# Every model reads this many tokens of a long text, in as many windows as it needs.
_MAX_TEXT_TOKENS = 504
_UNLABELED_WORDS_PER_LABELED_WORD = 30
_MEDIUM_PSEUDO_LABELED_COUNT, _LARGE_PSEUDO_LABELED_COUNT = 5_000, 30_000
# With fewer updates, a tagger's dev score falls steeply (benchmarks/finetuning_floor.py).
_MIN_WORD_LEVEL_STEPS, _MIN_TEXT_LEVEL_STEPS = 1_000, 400


@dataclass(frozen=True)
class _HeadRecipe:
    """A length is a number of steps, then the minimum and the maximum number of epochs."""

    small_length: tuple[int, int, int]
    wide_length: tuple[int, int, int] = (400, 5, 20)
    wide_learning_rate: float = 5e-5
    small_input_mask_rate: float = 0.15
    max_unlabeled_words: int = 1_000_000
    student_learning_rate_factor: int = 1


# By `TaskType.default_head`. With several tasks, the first match applies.
_HEAD_RECIPES = {
    # A parser has hundreds of outputs for each word, and those of all teachers must fit in memory.
    "parsing": _HeadRecipe((1_500, 8, 60), (1_500, 5, 40), max_unlabeled_words=300_000, student_learning_rate_factor=2),
    "token": _HeadRecipe((1_600, 3, 20), wide_learning_rate=1.5e-4, small_input_mask_rate=0.0),
}
_TEXT_RECIPE = _HeadRecipe((600, 3, 30))


def is_wide_model(config: Any) -> bool:
    return config.hidden_size > _MAX_SMALL_HIDDEN_SIZE


def resolve_encoder_settings(
    settings: FinetuneSettings, data: TrainingData, config: Any, provenance: EncoderProvenance, device: torch.device
) -> FinetuneSettings:
    settings = apply_defaults(settings, vote_start=_resolve_vote_start(settings, data, config, provenance))
    word_count = _UNLABELED_WORDS_PER_LABELED_WORD * sum(count_example_words(data.train))
    if settings.teachers:
        settings = apply_defaults(settings, teacher_words=TEACHER_WORD_COUNTS[device.type])
        word_count = max(word_count, settings.teacher_words or 0)
    max_word_count = _get_head_recipe(data).max_unlabeled_words
    word_count = 0 if settings.vote_start and not settings.teachers else min(word_count, max_word_count)
    if settings.low_cost and settings.trains_backbone and is_wide_model(config) and device.type == "cpu":
        settings = apply_defaults(settings, **get_low_cost_defaults(settings, data, config.num_hidden_layers))
    if not settings.trains_backbone:
        settings = apply_defaults(settings, learning_rate=get_adapter_learning_rate(settings, config))
    if settings.recipe == "paper":
        defaults = _get_paper_defaults(settings, config, device)
    else:
        defaults = _get_tuned_defaults(settings, data, config, provenance) | {"precision": select_precision(device)}
    common = COMMON_DEFAULTS | {"dropout": 0.1, "max_pieces": _MAX_TEXT_TOKENS, "head": "standard"}
    return apply_defaults(settings, unlabelled_words=word_count, **common | defaults)


def uses_recurrent_teacher(task_type: TaskType, config: Any) -> bool:
    """Such a teacher is better than a small encoder, so the student also reads its pseudo-labels more than once."""
    return task_type.is_word_level and not is_wide_model(config)


def count_student_words(word_count: int, max_word_count: int, has_recurrent_teacher: bool) -> int:
    """The pseudo-labeled words that the student reads, with repeats, if the corpus yields `word_count`."""
    return min(STUDENT_EPOCHS * word_count, 2 * max_word_count) if has_recurrent_teacher else word_count


def plan_student(resolved: FinetuneSettings, data: TrainingData, config: Any) -> tuple[TrainingSettings, float]:
    """The settings of self-training, which continues from the fine-tuned weights, and its `epoch_fraction`."""
    settings, text_count = TrainingSettings.from_settings(resolved), len(data.unlabeled)
    word_count, is_small = sum(count_example_words(data.unlabeled)), not is_wide_model(config)
    has_recurrent_teacher = uses_recurrent_teacher(data.task_type, config)
    max_word_count = max(resolved.unlabelled_words or 0, word_count)
    pass_count = count_student_words(word_count, max_word_count, has_recurrent_teacher) / word_count
    is_large = is_small and text_count >= _LARGE_PSEUDO_LABELED_COUNT
    if is_large or (has_recurrent_teacher and text_count >= _MEDIUM_PSEUDO_LABELED_COUNT):
        # A small encoder underfits this much text, so it needs less regularization.
        settings = replace(
            settings,
            dropout=0.0,
            sentence_module_dropout=settings.sentence_module_dropout / 3,
            input_mask_rate=settings.input_mask_rate / 3,
            learning_rate=settings.learning_rate * _get_head_recipe(data).student_learning_rate_factor,
        )
    epochs, batch_size = min(STUDENT_EPOCHS, settings.epochs), max(64 if is_large else 32, settings.batch_size)
    return replace(settings, epochs=epochs, batch_size=batch_size, patience=None), min(1, pass_count / epochs)


def get_vote_margin(dev_count: int) -> float:
    """The gain on dev that fine-tuning needs over the vote start: about one standard error."""
    return 0.5 / math.sqrt(dev_count)


def get_min_epochs(settings: FinetuneSettings, task_type: TaskType, example_count: int) -> int:
    """The fewest epochs to which a time budget may reduce the resolved `settings`."""
    step_count = _MIN_WORD_LEVEL_STEPS if task_type.is_word_level else _MIN_TEXT_LEVEL_STEPS
    steps_per_epoch = math.ceil(example_count / (settings.batch_size or 1))
    return min(settings.epochs or 1, max(2, math.ceil(step_count / steps_per_epoch)))


def get_adapter_learning_rate(settings: FinetuneSettings, config: Any) -> float:
    """For an adapter on a frozen backbone."""
    return 5e-4 if settings.recipe == "paper" else 1e-3 if is_wide_model(config) else 3e-3


def get_attention_dropout(settings: FinetuneSettings, hidden_dropout: float) -> float:
    return hidden_dropout if settings.recipe == "paper" else 0


def _get_head_recipe(data: TrainingData) -> _HeadRecipe:
    heads = {task.task_type.default_head for task in data.tasks}
    return next((recipe for head, recipe in _HEAD_RECIPES.items() if head in heads), _TEXT_RECIPE)


def _get_paper_defaults(settings: FinetuneSettings, config: Any, device: torch.device) -> dict[str, Any]:
    is_joint = bool(settings.adapter and settings.joint)
    return {
        "learning_rate": (2e-5 if is_joint else 5e-5) if is_wide_model(config) else 2e-4,
        "patience": 2 if is_joint else None,
        "epochs": 20,
        "batch_size": 32,
        "pieces": "first",
        "precision": "fp32" if device.type == "cpu" else select_precision(device),
    }


def _get_tuned_defaults(
    settings: FinetuneSettings, data: TrainingData, config: Any, provenance: EncoderProvenance
) -> dict[str, Any]:
    example_count, is_word_level = len(data.train), any(task.task_type.is_word_level for task in data.tasks)
    batch_size = settings.batch_size or (32 if example_count > 2_000 else 16)

    def get_epochs(step_count: int, min_epochs: int, max_epochs: int) -> int:
        return min(max(min_epochs, round(step_count / math.ceil(example_count / batch_size))), max_epochs)

    defaults: dict[str, Any] = {"batch_size": batch_size, "pieces": "mean"}
    recipe = _get_head_recipe(data)
    if is_word_level and not data.task_type.is_word_level:  # Uniform attention would harm the word-level heads.
        defaults["head"] = "attention"
    if is_wide_model(config):
        return defaults | {"learning_rate": recipe.wide_learning_rate, "epochs": get_epochs(*recipe.wide_length)}
    learning_rate = 3e-4 if config.num_hidden_layers > 4 else 1e-3 if config.hidden_size <= 128 else 6e-4
    defaults |= {"learning_rate": learning_rate, "epochs": get_epochs(*recipe.small_length)}
    defaults["input_mask_rate"] = recipe.small_input_mask_rate
    if all(task.task_type.has_spans for task in data.tasks):
        defaults["pieces"] = "each"
    if is_word_level:  # A small tagger memorizes its training split unless that is augmented.
        return defaults | {"entity_swap_rate": 0.4}
    if settings.vote_start:
        defaults |= {"learning_rate": learning_rate / 3, "epochs": get_epochs(200, 2, 10)}
    # After the warm start, [CLS] attends only to its neighbors, so the text needs another kind of pooling.
    if provenance.has_warm_start and settings.trains_backbone:
        defaults["even_attention"] = settings.head in (None, "standard")
    elif provenance.has_warm_start:
        defaults["head"] = "attention"
    return defaults


def _resolve_vote_start(
    settings: FinetuneSettings, data: TrainingData, config: Any, provenance: EncoderProvenance
) -> bool:
    """By default only for shallow warm-started encoders, which classify topics worse than a linear model does."""
    is_preferred = settings.recipe == "default" and provenance.has_warm_start and config.num_hidden_layers <= 4
    is_preferred &= not data.task_type.is_pair  # A bag of tokens cannot compare two texts.
    if settings.vote_start is False or not (settings.vote_start or is_preferred):
        return False
    is_stock = settings.head in (None, "standard") and not settings.adapter
    if not (is_stock and data.task_type.has_one_label_per_text and len(data.tasks) == 1):
        if settings.vote_start:
            raise UserError("vote_start needs one task with one label for each text, the standard head, and no adapter")
        return False
    # Each class reserves one embedding dimension.
    class_count, max_count = len(data.output_labels), getattr(config, "embedding_size", config.hidden_size) // 4
    if class_count > max_count:
        reason = f"this encoder supports at most {max_count} classes, not {class_count}"
        if settings.vote_start:
            raise UserError(f"vote_start: {reason}; pass --set vote_start=false")
        log.warning("Disabling vote_start: %s", reason)
        return False
    return settings.vote_start or get_architecture(config.model_type).supports_linear_init
