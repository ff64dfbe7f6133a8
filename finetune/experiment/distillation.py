"""The steps before a student's seeds: fine-tune the teachers and the control, then label the corpus.

The control is the same run without external teachers. It is the student's baseline, and selects the text to label.
"""

import shutil
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from finetune.data import ExternalLabels, TrainingData
from finetune.distillation.labeling import TeacherLabeler, load_or_compute, select_uncertain_examples
from finetune.experiment.evaluator import LEAK_SUFFIX
from finetune.experiment.inputs import Experiment
from finetune.experiment.seed_store import SeedStore
from finetune.experiment.teacher_runs import TeacherRun
from finetune.inference.base import ModelMetadata
from finetune.inference.loading import load_task_model
from finetune.settings import FinetuneSettings
from lugha_core.errors import UserError
from lugha_core.evaluation.predictions import get_predictions_path
from lugha_core.io.atomic import write_file_atomic
from lugha_core.runs.output_directory import Summary, read_summary, slugify_name

_CONTROL_DIRECTORY, _CACHE_DIRECTORY = "without-teacher", "teacher-labels"
_STAGE_KEYS = ("format_version", "stage", "seconds", "inputs", "versions", "other_tasks", "references")


def run_teachers(
    experiment: Experiment,
    settings: FinetuneSettings,
    teachers: list[TeacherRun],
    output_directory: Path,
    finetune: Callable[[FinetuneSettings, Path], Summary],
) -> tuple[TrainingData, list[Summary]]:
    """Return the student's data, and the results of the teachers and the control. `settings` are resolved."""
    from finetune.experiment.teacher_cost import log_teacher_estimate  # Imports torch.

    for argument in settings.teachers or ():
        log_teacher_estimate(settings, argument)
    data = experiment.load_training_data(settings)
    if not data.unlabeled:
        raise UserError("the corpus has no text for the teachers to label; pass a larger one with --unlabelled CORPUS")
    directories = {
        item.name: item.directory or output_directory / "teachers" / slugify_name(item.name) for item in teachers
    }
    for teacher in teachers:
        if teacher.settings:
            finetune(teacher.settings, directories[teacher.name])
    control_name, control_directory = f"{settings.name} (without teacher)", output_directory / _CONTROL_DIRECTORY
    without_teachers: dict[str, Any] = dict.fromkeys(("teachers", "teacher_words", "teacher_settings"))
    finetune(replace(experiment.settings, name=control_name, **without_teachers), control_directory)

    def select_examples() -> np.ndarray:
        log_probs = load_task_model(control_directory).predict_log_probs(data.unlabeled, data.output_labels)
        return select_uncertain_examples(data.unlabeled, log_probs, settings.teacher_words or 0)

    cache_directory = output_directory / _CACHE_DIRECTORY
    mask = load_or_compute(cache_directory, [example.text for example in data.unlabeled], select_examples)
    selected, log_probs = list(compress(data.unlabeled, mask)), {}
    for name, directory in directories.items():
        labeler = TeacherLabeler(name, directory, data, cache_directory / slugify_name(name))
        log_probs[name] = _read_dev_log_probs(directory, data), labeler.label_examples(selected)
    task = experiment.evaluators[0].task_info["task"]
    results = [
        _copy_result(directory, name, output_directory) | {"role": "teacher"} for name, directory in directories.items()
    ]
    results.append(_copy_result(control_directory, control_name, output_directory) | {"role": "control"})
    return replace(data, external_labels=ExternalLabels(mask, log_probs)), [item | {"task": task} for item in results]


def _read_dev_log_probs(directory: Path, data: TrainingData) -> np.ndarray:
    log_probs = SeedStore(directory).read_log_probs((read_summary(directory) or {})["best_seed"])["dev"]
    labels = ModelMetadata.read(directory / "model").labels
    return data.task_type.select_label_columns(log_probs, labels, data.output_labels)


def _copy_result(directory: Path, name: str, output_directory: Path) -> Summary:
    """Copy a run's predictions, so that the student's report does not need `directory`."""
    summary, predictions = read_summary(directory) or {}, f"references/{slugify_name(name)}"
    (output_directory / predictions).mkdir(parents=True, exist_ok=True)
    for seed in summary["seeds"]:
        for split in ("dev", "test"):
            source = get_predictions_path(directory / summary["predictions"], split, seed["seed"])
            with write_file_atomic(output_directory / predictions / source.name) as path:
                shutil.copyfile(source, path)
    result = {key: value for key, value in summary.items() if key not in _STAGE_KEYS}
    leak_suffix = LEAK_SUFFIX if summary["leaked_share"] else ""
    return result | {"model": name + leak_suffix, "predictions": predictions}
