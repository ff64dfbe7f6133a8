"""Loads and validates all inputs of `lugha finetune` before any work. Imports no torch."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from finetune.data import TaskSplits, TrainingData
from finetune.distillation.corpus_sample import sample_sentences
from finetune.distillation.corpus_source import find_unlabeled_corpora
from finetune.distillation.data_selection import select_unlabeled_examples
from finetune.experiment.evaluator import Evaluator
from finetune.experiment.transfer import TargetTask
from finetune.inference.segmentation import fit_segmenter
from finetune.normalization import normalize_examples
from finetune.registry import ESTIMATORS, get_estimator_name
from finetune.resolution import parse_model_modifiers, resolve_common_settings
from finetune.settings import FinetuneSettings
from finetune.vocabulary.requirements import hash_extension_inputs
from lugha_core.corpus.dataset import Corpus
from lugha_core.datasets.loading import TaskDataset, load_held_out_examples, load_task_dataset
from lugha_core.datasets.source import TaskSource
from lugha_core.datasets.splits import find_copies
from lugha_core.errors import UserError
from lugha_core.io.hashing import hash_files, hash_json
from lugha_core.models.sources import ModelSource
from lugha_core.models.training_text import MissingIndexError, load_sentence_index
from lugha_core.runs.output_directory import read_summary, slugify_name
from lugha_core.runs.settings import convert_to_dict
from lugha_core.tasks.example import Example, collect_texts
from lugha_core.tasks.token_classification import restore_source_tags
from lugha_core.text.sentence_index import OverlapResult, SentenceHashIndex
from lugha_core.text.unspaced import is_mostly_unspaced
from lugha_core.text.word_segmenter import WordSegmenter

# Up to this fraction of sentences, the leaked examples are not scored. Beyond it, the model is rejected.
_MAX_LEAK_FRACTION = 0.01
IGNORED_KEYS = ("name", "language", "keep_gb", "workers")
"""The settings that change no score."""
# A run may continue on a device that does not support the precision of its finished seeds.
_UNPINNED_KEYS = (*IGNORED_KEYS, "precision")
_RECIPE_REVISION = 4
# Added where the training split may differ from that of earlier versions, which kept copies and IOB1 tags.
_TRAINING_SPLIT_REVISION = 100
# Added for scripts without spaces, in which earlier versions pseudo-labeled phrases as words.
_UNSPACED_REVISION = 1_000
# Added where leaked examples are not scored, which earlier versions did score.
_SMALL_LEAK_REVISION = 10_000
# Added for text-level teachers, which had the standard head, and their students, whose vote start ignored them.
_TEXT_TEACHER_REVISION = 100_000
# The corpus sample is about five times as large as the unlabeled set that is selected from it.
_SAMPLE_BYTES_PER_WORD, _MIN_SAMPLE_BYTES = 40, 12_000_000


@dataclass(frozen=True)
class Experiment:
    settings: FinetuneSettings
    """Without the estimator's defaults, so that a run's identity does not depend on the device."""
    data: TrainingData
    evaluators: list[Evaluator]
    """For the training tasks, followed by the zero-shot tasks."""
    sentence_index: SentenceHashIndex | None
    """The text on which the encoder and its adapters were trained; None if an index is missing."""
    corpora: list[Corpus]
    """For self-training, the vote start and a baseline's corpus statistics."""
    held_out: list[Example]
    """The dev and test examples of every task in the settings."""
    fingerprints: dict[str, Any]
    sources: list[str | Path]
    revision: int | None
    """Versions what no setting records: seeds of two versions must not be averaged."""

    @classmethod
    def prepare(cls, settings: FinetuneSettings) -> "Experiment":
        settings = parse_model_modifiers(settings)
        arguments = [settings.task, *settings.also_train, *settings.also_test]
        target = TargetTask.load(settings)
        trained = [target.dataset, *map(load_task_dataset, settings.also_train)]
        zero_shot = [load_task_dataset(argument, for_testing=True) for argument in settings.also_test]
        settings, datasets = resolve_common_settings(settings, trained), trained + zero_shot
        if len({slugify_name(dataset.name) for dataset in datasets}) < len(datasets):
            raise UserError("two of the tasks have the same name; rename or remove one")

        excluded = [example for argument in settings.exclude for example in load_held_out_examples(argument)]
        evaluated = [example for dataset in datasets for example in dataset.dev + dataset.test]
        untrained = excluded + [example for dataset in zero_shot for example in dataset.dev + dataset.test]
        data = TrainingData.from_tasks(trained, settings.normalise, untrained, settings.uses_official_split)
        data = target.add_related_examples(data, settings, untrained)

        _require_same_normalization(settings)
        backbones = [ModelSource.resolve(settings.model)] if get_estimator_name(settings) == "encoder" else []
        adapter_names = filter(None, [*settings.language_adapters, settings.adapter_from])
        adapters = [ModelSource.from_adapter(name) for name in adapter_names]
        sentence_index = _merge_sentence_indexes(backbones + adapters, settings.allow_leak)
        evaluators = [
            _build_evaluator(*entry, data, sentence_index, settings)
            for entry in zip(datasets, arguments, [*data.tasks, *[None] * len(zero_shot)], strict=True)
        ]
        evaluators[0].task_info.update(target.describe_transfer(data))
        if backbones:
            located_corpora = find_unlabeled_corpora(settings, data.task_type, backbones[0])
            evaluators[0].task_info["is_corpus_missing"] = located_corpora is None
            corpora = located_corpora or []
            if len(corpora) > 1 and target.zero_shot and not target.zero_shot["has_target_dev"]:
                raise UserError(
                    f"{target.dataset.name} has no training or dev text by which to select one of the encoder's "
                    f"{len(corpora)} corpora; pass the one in its language with --unlabelled CORPUS"
                )
        else:
            corpora = [Corpus.from_sources(settings.unlabelled)] if settings.unlabelled else []
        vector_files = [Path(settings.word_vectors)] if settings.word_vectors else []
        may_self_train = settings.unlabelled or settings.unlabelled_words != 0
        fingerprints = {
            "model": backbones[0].fingerprint if backbones else settings.model,
            "task": trained[0].compute_fingerprint(normalize=settings.normalise != "none"),
            "also_train": [dataset.compute_fingerprint() for dataset in trained[1:]],
            "also_test": [dataset.compute_fingerprint() for dataset in zero_shot],
            "exclude": hash_json([example.text for example in excluded + (evaluated if len(datasets) > 1 else [])]),
            "language_adapters": [adapter.fingerprint for adapter in adapters],
            "adapter_from": settings.adapter_from is not None,
            "word_vectors": hash_files(vector_files),
            "augment": settings.augment and convert_to_dict(settings.augment) | hash_extension_inputs(settings.augment),
            "unlabelled": [corpus.compute_fingerprint() for corpus in corpora if may_self_train],
            "seeds": settings.seed_count,
        }
        if settings.transfer_from:
            fingerprints["transfer_from"] = [dataset.compute_fingerprint() for dataset in target.related_datasets]
        if settings.vote_start and not may_self_train:
            # A vote start's config.yaml has unlabelled_words=0 whether the user or the recipe set it, and must match
            # the stored fingerprint in both cases. Only the encoder's own corpora, which cannot change, are in use.
            del fingerprints["unlabelled"]
        arguments += [*settings.exclude, *(settings.transfer_from or ())]
        sources: list[str | Path] = [TaskSource.parse(argument).location for argument in arguments]
        sources += [*(source.location for source in backbones + adapters), *vector_files]
        sources += [file for corpus in corpora for file in corpus.files]
        revision = _RECIPE_REVISION if corpora or any(source.provenance.corpora for source in backbones) else None
        source_train = [example for dataset in trained for example in dataset.train]
        if (
            sum(len(task.train) for task in data.tasks) < len(source_train)
            or len(datasets) > 1
            or (settings.folds != 1 and not settings.uses_official_split)
            or any(restore_source_tags(example) is not example for example in source_train)
        ):
            revision = (revision or 0) + _TRAINING_SPLIT_REVISION
        if backbones and corpora and is_mostly_unspaced(collect_texts(data.train)):
            revision = (revision or 0) + _UNSPACED_REVISION
        if any(evaluator.task_info["unscored_indices"] for evaluator in evaluators):
            revision = (revision or 0) + _SMALL_LEAK_REVISION
        if (settings.teachers or settings.low_cost) and not data.task_type.is_word_level:
            revision = (revision or 0) + _TEXT_TEACHER_REVISION
        held_out = excluded + evaluated + [example for dataset in datasets for example in dataset.unlabeled]
        return cls(settings, data, evaluators, sentence_index, corpora, held_out, fingerprints, sources, revision)

    def require_corpus(self) -> None:
        """Without its pretraining corpus, an encoder's default recipe changes and scores lower."""
        if self.evaluators[0].task_info.get("is_corpus_missing") and self.settings.unlabelled_words != 0:
            raise UserError(
                f"the pretraining corpus of {self.settings.model} has moved or changed, and the default recipe reads "
                "it. Pass it with --unlabelled CORPUS, or fine-tune without it with --set unlabelled_words=0"
            )

    def resolve_settings(self, stored: FinetuneSettings | None = None) -> FinetuneSettings:
        """Apply the estimator's recipe, which may import torch. Training and `config.yaml` use the result.

        The `stored` settings of a finished seed replace the recipe's defaults, which may have changed since.
        """
        estimator_class = ESTIMATORS[get_estimator_name(self.settings)].load_estimator_class()
        resolved = estimator_class.resolve_settings(
            self.settings, self.data.merge_related(self.settings.target_repeats)
        )
        if stored:
            keys = [key for key, value in vars(self.settings).items() if value is None and key not in _UNPINNED_KEYS]
            resolved = replace(resolved, **{key: value for key in keys if (value := getattr(stored, key)) is not None})
        return resolved if self.corpora else replace(resolved, unlabelled_words=0)

    def load_training_data(self, resolved: FinetuneSettings) -> TrainingData:
        """Return `data` with the unlabeled text that the resolved settings need."""
        data, word_count = self.data, resolved.unlabelled_words or 0
        uses_corpus = ESTIMATORS[get_estimator_name(resolved)].uses_corpus
        if not (self.corpora and (word_count or resolved.vote_start or uses_corpus)):
            return data
        # Cross-validation evaluates on the training split too.
        excluded = self.held_out + (data.train if resolved.folds != 1 else [])
        sample_bytes = max(_SAMPLE_BYTES_PER_WORD * word_count, _MIN_SAMPLE_BYTES)
        # Of several corpora, this text selects the one in the task's language.
        train, evaluator = [example for task in data.tasks for example in task.train], self.evaluators[0]
        language_sample = evaluator.dev if evaluator.task_info.get("transfer", {}).get("zero_shot") else train
        corpus = sample_sentences(self.corpora, language_sample, excluded, sample_bytes)
        unlabeled = []
        if word_count:
            unlabeled = select_unlabeled_examples(corpus, train, data.task_type, word_count, self.segmenters[0])
        return replace(data, unlabeled=normalize_examples(unlabeled, resolved.normalise), corpus=corpus)

    @cached_property
    def segmenters(self) -> list[WordSegmenter | None]:
        """For each head, if it is word-level: splits raw text as its first task's training split does."""
        return [
            fit_segmenter(head.tasks[0].train, head.task_type.has_trees) if head.task_type.is_word_level else None
            for head in self.data.split_by_head()
        ]

    def find_leaked_train_texts(self) -> set[str] | None:
        """The texts that a fold must not score, as the encoder was trained on them; None if no fold can be scored."""
        texts = collect_texts(example for task in self.data.tasks for example in task.train)
        if self.sentence_index is None or _is_large_leak(overlap := self.sentence_index.measure_overlap(texts)):
            return None
        return set(texts.filter(overlap.seen_mask))


def _merge_sentence_indexes(sources: list[ModelSource], allow_missing: bool) -> SentenceHashIndex | None:
    index = SentenceHashIndex()
    try:
        for source in sources:
            index.merge(load_sentence_index(source))
    except MissingIndexError as error:
        if not allow_missing:
            raise UserError(f"{error}; --allow-leak continues and marks the results") from None
        return None
    return index


def _is_large_leak(overlap: OverlapResult) -> bool:
    # One sentence marks a whole document as seen, so a small fraction of sentences can leave too few to score.
    return overlap.fraction > _MAX_LEAK_FRACTION or 2 * overlap.seen_mask.sum() > len(overlap.seen_mask)


def _check_leakage(
    dataset: TaskDataset,
    argument: str,
    train: list[Example],
    index: SentenceHashIndex | None,
    settings: FinetuneSettings,
) -> tuple[float | None, np.ndarray, dict[str, list[int]]]:
    """Return the fraction of a large leak, a mask of the unseen test examples, and a small leak's indices by split."""
    if index is None:
        return 1.0, np.zeros(len(dataset.test), bool), {}
    train_texts = collect_texts(train)  # Copies that stay in the training split are counted separately.
    overlaps = {
        split: index.measure_overlap(collect_texts(examples), ignored_texts=train_texts)
        for split, examples in (("test", dataset.test), ("dev", dataset.dev))
    }
    leaks = {split: overlap.fraction for split, overlap in overlaps.items() if _is_large_leak(overlap)}
    if leaks and not settings.allow_leak:
        shares = " and ".join(f"{fraction:.0%} of the long {split} sentences" for split, fraction in leaks.items())
        raise UserError(
            f"{settings.name} was trained on {shares} of {dataset.name}, so its score would be invalid. Rebuild it "
            f"from `lugha clean --exclude {argument}`, or with `lugha finetune --exclude {argument}` if it is "
            "fine-tuned; --allow-leak continues and marks the results"
        )
    unseen = overlaps["test"].unseen_mask if "test" in leaks else ~overlaps["test"].seen_mask
    unscored_indices = {
        split: np.flatnonzero(overlap.seen_mask).tolist()
        for split, overlap in overlaps.items()
        if split not in leaks and overlap.seen_mask.any()
    }
    return max(leaks.values(), default=None), unseen, unscored_indices


def _require_same_normalization(settings: FinetuneSettings) -> None:
    """Words added by `lugha augment` only match text with the same normalization."""
    stored = (read_summary(Path(settings.model)) or {}).get("normalise", settings.normalise)
    if stored != settings.normalise:
        raise UserError(f"the words of {settings.model} were selected with --normalise {stored}; use the same value")


def _select_zero_shot_labels(dataset: TaskDataset, data: TrainingData) -> list[str]:
    gold_labels = {label for example in dataset.test for label in example.labels}
    related = [task for task in data.tasks if task.kind == dataset.kind and gold_labels & set(task.labels)]
    if not related:
        raise UserError(f"{dataset.name} shares no labels with the training tasks")
    return sorted({label for task in related for label in task.labels})


def _build_evaluator(
    dataset: TaskDataset,
    argument: str,
    splits: TaskSplits | None,
    data: TrainingData,
    sentence_index: SentenceHashIndex | None,
    settings: FinetuneSettings,
) -> Evaluator:
    """`splits` is None for a zero-shot task."""
    train, is_primary = splits.train if splits else [], argument == settings.task
    leaked_fraction, unseen, unscored_indices = _check_leakage(dataset, argument, train, sentence_index, settings)
    labels = splits.labels if splits else _select_zero_shot_labels(dataset, data)
    duplicates = find_copies(data.train, dataset.test).held_out
    unseen = unseen & ~duplicates
    info = {
        "task": dataset.name,
        "task_fingerprint": dataset.compute_fingerprint(),
        "language": (settings.language if is_primary else None) or dataset.language,
        "licence": dataset.catalog_entry and dataset.catalog_entry.license,
        "citation": dataset.catalog_entry and dataset.catalog_entry.citation,
        "examples": {"train": len(train), "dev": len(dataset.dev), "test": len(dataset.test)},
        "derived_splits": list(dataset.derived_splits),
        "official_split": settings.uses_official_split,
        "dropped_train_examples": len(dataset.train) - len(train) if splits else 0,
        "test_examples_in_train": int(duplicates.sum()),
        "leaked_share": leaked_fraction,
        "unscored_indices": unscored_indices,
        "has_sentence_index": sentence_index is not None,
    }
    directory = "predictions" if is_primary else f"predictions/{slugify_name(dataset.name)}"
    constrained = settings.decoding == "valid"
    return Evaluator(dataset.task_type, labels, dataset.dev, dataset.test, unseen, constrained, info, directory)
