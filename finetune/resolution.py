"""Parses, validates and resolves the settings that do not depend on the estimator. Imports no torch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from finetune.distillation.corpus_source import can_use_corpus
from finetune.registry import BASELINES, ESTIMATORS, get_estimator_name
from finetune.settings import Adapter, FinetuneSettings, Head
from finetune.vocabulary.requirements import resolve_extension_settings
from finetune.vocabulary.selectors import SELECTORS
from finetune.vocabulary.settings import Augmentation, Init
from lugha_core.datasets.loading import TaskDataset
from lugha_core.errors import UserError, make_unknown_name_error
from lugha_core.runs.progress import log
from lugha_core.runs.settings import apply_defaults
from lugha_core.tasks import TaskType

_ENCODER_KEYS = (
    *("head", "augment", "flota", "two_view", "unlabelled", "vote_start", "teachers", "frozen_layers"),
    *("adapter", "language_adapters", "adapter_from", "joint"),
)
_NETWORK_KEYS = ("epochs", "patience", "batch_size", "learning_rate", "dropout", "loss")
_MODIFIERS: dict[str, dict[str, Any]] = {
    **{name: {"init": name} for name in get_args(Init)},
    **{name: {"method": name} for name in SELECTORS},
    **{name: {"adapter": name} for name in get_args(Adapter)},
    **{name: {"head": name} for name in get_args(Head)},
    "flota": {"flota": 3},
    "two-view": {"two_view": True},
    "smote": {"oversampling": "smote"},
    "oversampled": {"oversampling": "random"},
}


def split_model_name(name: str) -> tuple[str, list[str]]:
    """`mbert+ecws+flota` is a model and two modifiers. The name of a directory may itself contain `+`."""
    parts = name.split("+")
    end = next((end for end in range(len(parts), 1, -1) if Path("+".join(parts[:end])).expanduser().is_dir()), 1)
    return "+".join(parts[:end]), parts[end:]


def parse_model_modifiers(settings: FinetuneSettings) -> FinetuneSettings:
    """Convert the modifiers in `settings.model` to settings."""
    model, modifiers = split_model_name(settings.model)
    name = settings.name or "+".join([settings.model, *filter(None, [settings.adapter])])
    settings = replace(settings, model=model, name=name)
    for modifier in modifiers:
        if modifier not in _MODIFIERS:
            raise make_unknown_name_error("method", modifier, _MODIFIERS)
        overrides = _MODIFIERS[modifier]
        if overrides.keys() & {"method", "init"}:
            overrides = {"augment": replace(settings.augment or Augmentation(), **overrides)}
        settings = replace(settings, **overrides)
    needs_adapter = settings.language_adapters or settings.adapter_from or settings.joint
    return replace(settings, adapter=settings.adapter or ("pfeiffer" if needs_adapter else None))


def resolve_common_settings(settings: FinetuneSettings, datasets: list[TaskDataset]) -> FinetuneSettings:
    """Validate `settings` against the training datasets, and apply the defaults that all estimators share."""
    validate_compatibility(settings, [dataset.require_trainable().task_type for dataset in datasets])
    if settings.augment:
        settings = replace(settings, augment=resolve_extension_settings(settings.augment, datasets))
    if ESTIMATORS[get_estimator_name(settings)].is_deterministic and not settings.oversampling:
        settings = replace(settings, seeds=1)
    # Macro-F1 weights all classes equally, so the default loss does too.
    balance_loss = settings.recipe == "default" and not settings.oversampling
    return apply_defaults(
        settings,
        seeds=settings.seed_count,
        folds=datasets[0].default_folds,
        loss="weighted" if balance_loss and datasets[0].task_type.has_one_label_per_text else "cross-entropy",
        decoding="greedy" if settings.recipe == "paper" else "valid",
    )


def validate_compatibility(settings: FinetuneSettings, task_types: Sequence[TaskType]) -> None:
    name, defaults = get_estimator_name(settings), FinetuneSettings(settings.model, settings.task)
    spec, kinds = ESTIMATORS[name], sorted({task_type.name for task_type in task_types})
    explicit_keys = [key for key in _ENCODER_KEYS + _NETWORK_KEYS if getattr(settings, key) != getattr(defaults, key)]
    explicit_keys = [key for key in explicit_keys if not (key == "unlabelled" and spec.uses_corpus)]
    for task_type in task_types:
        if not spec.supports(task_type):
            alternatives = ", ".join(key for key, baseline in BASELINES.items() if baseline.supports(task_type))
            raise UserError(f"{name} is not for {task_type.name} tasks; those baselines are {alternatives}")
    has_several_heads = not all(task_type.shares_head(task_types[0]) for task_type in task_types)
    if len(kinds) > 1 and (name != "encoder" or (has_several_heads and (settings.adapter or settings.augment))):
        raise UserError(
            f"{settings.name} cannot learn {' and '.join(kinds)} at once; that needs an encoder without an adapter or "
            "added words"
        )
    if name != "encoder" and (invalid_keys := [key for key in explicit_keys if key in _ENCODER_KEYS]):
        raise UserError(f"{', '.join(invalid_keys)} applies to encoders, not to {name}")
    if settings.teachers and not (can_use_corpus(settings, task_types[0]) and settings.unlabelled_words != 0):
        raise UserError(
            "a teacher needs self-training: one task with one label for each word or text, no adapter or added words, "
            "and unlabelled_words above 0"
        )
    if not spec.is_network and explicit_keys:
        log.warning("%s ignores %s", name, ", ".join(explicit_keys))
    if settings.head not in (None, "standard") and task_types[0].is_word_level:
        raise UserError(f"the {settings.head} head pools a whole text, so it cannot label words")
    if settings.pieces == "each" and not all(task_type.has_spans for task_type in task_types):
        raise UserError("pieces=each trains entity tags on subwords, so it needs NER tasks; use first or mean")
    if settings.oversampling and not task_types[0].has_one_label_per_text:
        raise UserError("oversampling needs one label for each text")
    if settings.oversampling == "smote" and not name.startswith("tfidf"):
        raise UserError("SMOTE needs feature vectors, so it works with the tfidf baselines only; use random")
    if settings.word_vectors and (name in ("encoder", "char-bilstm") or not spec.is_network):
        raise UserError(f"{settings.name} does not read word_vectors")
