"""Trains and evaluates each seed and fold of any estimator, serially or in parallel."""

import copy
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import as_completed
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from finetune.data import TrainingData
from finetune.estimator import Estimator
from finetune.experiment.inputs import Experiment
from finetune.experiment.seed_store import SeedStore, SeedWriter
from finetune.inference.ensemble import average_probabilities, create_ensemble_directory
from finetune.registry import ESTIMATORS, get_estimator_name
from finetune.settings import FinetuneSettings
from lugha_core.runs.output_directory import Summary, count_usable_cores
from lugha_core.runs.progress import log
from lugha_core.runs.workers import open_worker_pool
from lugha_core.tasks.example import Example, collect_texts
from lugha_core.text.word_segmenter import SEGMENTER_FILE

_HEADS_DIRECTORY = "heads"
_KEYS_SUMMED_OVER_FOLDS = ("train_seconds", "parameters", "trainable_parameters")


def run_seeds(
    experiment: Experiment, settings: FinetuneSettings, output_directory: Path, data: TrainingData | None = None
) -> Summary:
    """Train the seeds that `output_directory` lacks, with the resolved `settings`, and summarize all of them."""
    runner, store = SeedRunner(experiment, settings, output_directory, data), SeedStore(output_directory)
    for evaluator in experiment.evaluators:
        evaluator.log_dataset_warnings()

    seeds = range(settings.first_seed, settings.first_seed + settings.seed_count)
    for _ in itertools.chain([None], runner.train_seeds([seed for seed in seeds if not store.read_record(seed)])):
        records = list(filter(None, map(store.read_record, seeds)))
        ranked = sorted(records, key=lambda record: -record["dev_score"])
        store.prune_checkpoints([record["seed"] for record in ranked], settings.keep_gb)
    store.delete_vocabulary_checkpoints()

    name = str(settings.name)
    results = [evaluator.aggregate_seeds(name, records, index) for index, evaluator in enumerate(experiment.evaluators)]
    return results[0] | {"other_tasks": results[1:], "hardware": records[0].get("hardware", {})}


def _drop_texts(examples: list[Example], texts: set[str]) -> list[Example]:
    return list(itertools.compress(examples, (text not in texts for text in collect_texts(examples))))


@dataclass(frozen=True)
class FoldResult:
    """The lists have one item for each task."""

    log_probs: list[dict[str, np.ndarray]]
    predict_seconds: float
    validation_metrics: list[dict[str, float]]
    info: dict[str, Any]


class SeedRunner:
    def __init__(
        self, experiment: Experiment, settings: FinetuneSettings, output_directory: Path, data: TrainingData | None
    ) -> None:
        """Without `data`, each process loads its own."""
        self._loaded_data = data
        self._experiment, self._settings, self._output_directory = experiment, settings, output_directory
        self._evaluators, self._method = experiment.evaluators, get_estimator_name(settings)
        self._estimator_class = ESTIMATORS[self._method].load_estimator_class()
        self._added_words: dict[str, Any] = {}

    def train_seeds(self, seeds: list[int]) -> Iterator[None]:
        """Yield whenever more seeds have finished."""
        settings = self._settings
        # All seeds would write their extended vocabulary to the same directory.
        worker_count = 1 if settings.augment else settings.workers or self._estimator_class.get_worker_count(settings)
        if (worker_count := min(worker_count, len(seeds))) <= 1:
            yield from map(self._train_serially, ([seed] for seed in seeds))
            return
        log.info("Training %d seeds in parallel", worker_count)
        message = "a seed's process was killed, perhaps for lack of memory; try --set workers=1"
        with open_worker_pool(worker_count, max(count_usable_cores() // worker_count, 1), lambda: message) as pool:
            # Each worker gets all of its seeds in one call, so that it preprocesses the data once.
            futures = [pool.submit(self._train_serially, seeds[index::worker_count]) for index in range(worker_count)]
            yield from (future.result() for future in as_completed(futures))

    def _train_serially(self, seeds: list[int]) -> None:
        for seed in seeds:
            log.info("Training %s on %s, seed %d", self._settings.name, self._evaluators[0].task_info["task"], seed)
            with SeedStore(self._output_directory).open_writer(seed) as writer:
                self._train_seed(seed, writer)

    def _train_seed(self, seed: int, writer: SeedWriter) -> None:
        evaluators, folds, (estimator, _) = self._evaluators, self._folds, self._folds[0]
        heads = {writer.model_directory: estimator.metadata}
        heads |= {writer.model_directory / _HEADS_DIRECTORY / item.kind: item for item in estimator.other_metadata}
        directories = [
            create_ensemble_directory(path, metadata, [1 / len(folds)] * len(folds)) if len(folds) > 1 else [path]
            for path, metadata in heads.items()
        ]
        results = [self._fit_fold(seed, *fold, [row[i] for row in directories]) for i, fold in enumerate(folds)]
        for path, segmenter in zip(heads, self._experiment.segmenters, strict=True):
            if segmenter:
                segmenter.save(path / SEGMENTER_FILE)
        log_probs = [
            {split: average_probabilities([result.log_probs[index][split] for result in results]) for split in splits}
            for index, splits in enumerate(results[0].log_probs)
        ]
        tasks = [item.save_predictions(log_probs[i], self._output_directory, seed) for i, item in enumerate(evaluators)]
        for index, names in enumerate(results[0].validation_metrics):
            means = {name: fmean(result.validation_metrics[index][name] for result in results) for name in names}
            tasks[index]["cv"] = {"metrics": means}
        info, example_count = results[0].info, sum(len(evaluator.dev + evaluator.test) for evaluator in evaluators)
        record = info | {
            "seed": seed,
            **{key: sum(result.info[key] for result in results) for key in _KEYS_SUMMED_OVER_FOLDS if key in info},
            "examples_per_second": example_count / sum(result.predict_seconds for result in results),
            "dev_score": fmean(evaluators[index].get_dev_score(tasks[index]) for index in range(len(self._data.tasks))),
            **({"added_words": self._added_words} if self._added_words else {}),
            "tasks": tasks,
        }
        writer.save_results(record, log_probs[0])

    def _fit_fold(
        self, seed: int, estimator: Estimator, validation: list[list[Example]], directories: list[Path]
    ) -> FoldResult:
        """`directories` has one path for each head."""
        run_name = f"seed-{seed}" + (f"-fold-{directories[0].name}" if len(self._folds) > 1 else "")
        start = time.monotonic()
        model = estimator.fit(seed, self._output_directory / "tensorboard" / run_name)
        fit_end = time.monotonic()
        log_probs = [evaluator.predict_splits(model) for evaluator in self._evaluators]
        predict_seconds = time.monotonic() - fit_end
        metrics = [
            evaluator.evaluate(examples, evaluator.predict_log_probs(model, examples))[1].metrics
            for evaluator, examples in zip(self._evaluators, validation, strict=False)
        ]
        for head_model, directory in zip([model, *model.other_heads], directories, strict=True):
            head_model.save(directory)
            if self._method == "encoder":
                self._save_sentence_index(directory)
        return FoldResult(log_probs, predict_seconds, metrics, model.info | {"train_seconds": fit_end - start})

    @cached_property
    def _data(self) -> TrainingData:
        return self._loaded_data or self._experiment.load_training_data(self._settings)

    @cached_property
    def _folds(self) -> list[tuple[Estimator, list[list[Example]]]]:
        """Each fold's estimator, and its validation examples for each task."""
        if (fold_count := self._settings.folds or 1) == 1:
            return [(self._build_estimator(self._data, "all"), [])]
        if (leaked_texts := self._experiment.find_leaked_train_texts()) is None:
            log.warning("%s has seen the training text, so there is no cross-validation score", self._settings.name)
        folds = []
        for index, (data, splits) in enumerate(self._data.split_folds(fold_count, self._settings.uses_official_split)):
            validation = [] if leaked_texts is None else [_drop_texts(split, leaked_texts) for split in splits]
            folds.append((self._build_estimator(data, f"fold-{index}"), validation))
        return folds

    def _build_estimator(self, data: TrainingData, fold_name: str) -> Estimator:
        settings, data = self._settings, data.merge_related(self._settings.target_repeats)
        if settings.augment:
            from finetune.encoder.estimator import compute_dev_score
            from finetune.vocabulary.extension import extend_vocabulary

            directory = self._output_directory / "vocabulary" / fold_name
            evaluate = partial(compute_dev_score, replace(settings, augment=None), data)
            self._added_words[fold_name] = extend_vocabulary(
                directory,
                settings.augment,
                settings.model,
                settings.normalise,
                data,
                evaluate,
                self._experiment.held_out,
            )
            settings = replace(settings, model=str(directory))
        return self._estimator_class(self._method, settings, data)

    def _save_sentence_index(self, model_directory: Path) -> None:
        """Lets a later run detect a leak: one task's training text is often another's test text."""
        if (index := copy.copy(self._experiment.sentence_index)) is None:
            return
        index.add(collect_texts(self._data.train + self._data.unlabeled))
        if self._settings.unlabelled and self._data.corpus is not None:  # The pretraining corpus is already indexed.
            index.add(self._data.corpus["text"])
        index.save(model_directory)
