"""Finds the unlabeled corpus for self-training and the vote start. Imports no torch."""

from pathlib import Path

from finetune.distillation.recipes import get_default_corpora
from finetune.settings import FinetuneSettings
from lugha_core.corpus.dataset import Corpus
from lugha_core.errors import UserError
from lugha_core.models.sources import ModelSource
from lugha_core.models.training_text import locate_corpus
from lugha_core.tasks import TaskType


def can_use_corpus(settings: FinetuneSettings, task_type: TaskType) -> bool:
    is_plain = not (settings.also_train or settings.adapter or settings.augment or settings.two_view)
    return is_plain and task_type.supports_pseudo_labels


def find_unlabeled_corpora(
    settings: FinetuneSettings, task_type: TaskType, encoder: ModelSource
) -> list[Corpus] | None:
    """The corpus in `settings.unlabelled` or, by default, the encoder's pretraining corpora; None if one is missing."""
    allows_vote_start = task_type.has_one_label_per_text and settings.vote_start is not False
    allows_self_training = settings.unlabelled_words != 0
    if not (can_use_corpus(settings, task_type) and (allows_vote_start or allows_self_training)):
        if settings.unlabelled and allows_self_training:
            raise UserError("self-training needs one task that is not multi-label, and no adapter or added words")
        return []
    if settings.unlabelled:
        return [Corpus.from_sources(settings.unlabelled)]
    if not (records := get_default_corpora(settings, encoder.provenance)):
        if settings.unlabelled_words:
            raise UserError("unlabelled_words needs a corpus; pass --unlabelled CORPUS")
        return []
    corpora = [locate_corpus(stored, Path(encoder.location)) for stored in records]
    return list(filter(None, corpora)) if all(corpora) else None
