"""The teachers that self-training fits on the task itself, and their pseudo-labels."""

import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from finetune.data import PseudoLabeledDataset, TrainingData
from finetune.distillation.recurrent_teacher import RecurrentTeacher
from finetune.distillation.teachers import Teacher, fit_baseline_teacher, generate_pseudo_labels
from finetune.encoder.model import EncoderWithHead
from finetune.encoder.recipes import uses_recurrent_teacher
from finetune.encoder.word_vectors import FrozenWordEmbedder
from finetune.settings import FinetuneSettings, TrainingSettings
from finetune.training.trainer import FinetuneTrainer
from lugha_core.runs.progress import log
from lugha_core.runs.workers import open_worker_pool

_ENCODER_PRIOR_WEIGHT, _AUXILIARY_PRIOR_WEIGHT = 0.6, 0.4


class PseudoLabeler:
    def __init__(self, location: str, settings: FinetuneSettings, data: TrainingData, trainer: FinetuneTrainer) -> None:
        self._location, self._settings, self._data, self._trainer = location, settings, data, trainer
        self._prefetched_teacher: Future[Teacher] | None = None

    @contextmanager
    def prefetch_auxiliary_teacher(self) -> Iterator[None]:
        """Fit it in another process, which leaving the block kills. Opt-in, since it has not been timed on a GPU."""
        name, is_enabled = self._data.task_type.auxiliary_teacher, os.environ.get("LUGHA_CONCURRENT_TEACHER") == "1"
        if self._prefetched_teacher or not (is_enabled and name and self._data.unlabeled):
            yield
            return
        message = f"the process of the {name} teacher was killed, perhaps for lack of memory"
        with open_worker_pool(1, 1, lambda: message) as pool:
            self._prefetched_teacher = pool.submit(fit_baseline_teacher, name, self._data, _AUXILIARY_PRIOR_WEIGHT)
            yield

    def generate_labels(self, network: EncoderWithHead, seed: int) -> tuple[PseudoLabeledDataset, dict[str, Any]]:
        """`network` is fine-tuned. Also returns a description for the seed's record."""
        data, settings = self._data, TrainingSettings.from_settings(self._settings)
        log.info("Pseudo-labeling %s texts", f"{len(data.unlabeled):,}")
        predictors: dict[str, Any] = {"itself": partial(self._trainer.predict_log_probs, network, settings)}
        if uses_recurrent_teacher(data.task_type, network.model.config):
            recurrent = RecurrentTeacher(data, FrozenWordEmbedder(self._location, self._settings).embed_words)
            recurrent.fit(settings.epochs, settings.batch_size, seed)
            predictors[recurrent.name] = recurrent.predict_log_probs
        prior_weight = _ENCODER_PRIOR_WEIGHT / len(predictors)
        teachers = [Teacher.from_predictor(name, predict, data, prior_weight) for name, predict in predictors.items()]
        if self._auxiliary_teacher:
            teachers.append(self._auxiliary_teacher)
        dataset, weights = generate_pseudo_labels(teachers, data)
        partners = " and ".join(teacher.name for teacher in teachers[1:])
        record = {"partner": partners, "texts": len(data.unlabeled), "weights": weights}
        if external := data.external_labels:
            record |= {"teachers": list(external.log_probs), "teacher_texts": int(external.example_mask.sum())}
        return dataset, record

    @cached_property
    def _auxiliary_teacher(self) -> Teacher | None:
        """Shared by all seeds."""
        if self._prefetched_teacher:
            return self._prefetched_teacher.result()
        if not (name := self._data.task_type.auxiliary_teacher):
            return None
        log.info("Fitting the %s teacher", name)
        return fit_baseline_teacher(name, self._data, _AUXILIARY_PRIOR_WEIGHT)
