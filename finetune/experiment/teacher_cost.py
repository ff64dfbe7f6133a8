"""Estimates a teacher's time from its operation count and this machine's speed, before any work."""

from pathlib import Path
from typing import Any

from finetune.distillation.recipes import TEACHER_WORD_COUNTS
from finetune.encoder.recipes import resolve_encoder_settings
from finetune.experiment.teacher_runs import build_teacher_settings, find_finished_run
from finetune.experiment.transfer import load_planning_data
from finetune.registry import BASELINES
from finetune.resolution import split_model_name
from finetune.settings import FinetuneSettings
from lugha_core.models.architectures import get_architecture
from lugha_core.models.hardware import measure_peak_flops, select_device, select_precision
from lugha_core.models.loading import load_config, load_tokenizer
from lugha_core.models.sources import ModelSource
from lugha_core.runs.progress import log
from lugha_core.runs.units import format_duration
from lugha_core.tasks.example import Example, count_example_words

_FLOPS_UTILIZATION = {"cpu": 0.6, "cuda": 0.1}
_MAX_SAMPLE_SIZE = 300


def count_prediction_flops(config: Any) -> float:
    """Per token. The backward pass costs twice as much again."""
    architecture = get_architecture(config.model_type)
    return architecture.count_training_flops(config.num_hidden_layers, config.hidden_size, 64) / 3


def count_finetuning_flops(config: Any, settings: FinetuneSettings) -> float:
    """Per token and epoch, under resolved `settings`. On a CPU, frozen layers run only in the first epoch."""
    frozen_fraction = (settings.frozen_layers or 0) / config.num_hidden_layers
    is_cached = select_device().type == "cpu" and settings.trains_backbone
    frozen_pass_count = 1 / (settings.epochs or 1) if is_cached else 1
    return count_prediction_flops(config) * (3 * (1 - frozen_fraction) + frozen_pass_count * frozen_fraction)


def log_teacher_estimate(student: FinetuneSettings, teacher: str) -> None:
    """Only for a single encoder: a baseline takes seconds."""
    task, data = load_planning_data(student)
    directory, model = find_finished_run(teacher, task.compute_fingerprint()), split_model_name(teacher)[0]
    if not Path(directory, "model", "config.json").exists() if directory else model in BASELINES:
        return
    source, device = ModelSource.resolve(str(directory or model)), select_device()
    config, tokenizer = load_config(source.location), load_tokenizer(source.location)
    settings = build_teacher_settings(student, teacher)
    settings = resolve_encoder_settings(settings, data, config, source.provenance, device)
    flops_per_second = measure_peak_flops(device, select_precision(device)) * _FLOPS_UTILIZATION[device.type]
    training_seconds = count_finetuning_flops(config, settings) / flops_per_second
    prediction_seconds = count_prediction_flops(config) / flops_per_second

    def count_tokens(examples: list[Example], max_length: int | None) -> float:
        sample = examples[:: 1 + len(examples) // _MAX_SAMPLE_SIZE]
        rows = tokenizer([example.text for example in sample], verbose=False)["input_ids"]
        return sum(len(row[:max_length]) for row in rows) * len(examples) / len(sample)

    word_count = student.teacher_words or TEACHER_WORD_COUNTS[device.type]
    fertility = count_tokens(data.train, None) / sum(count_example_words(data.train))
    steps = [f"up to {format_duration(word_count * fertility * prediction_seconds)} to label {word_count:,} words"]
    if not directory:
        max_length, epochs = None if task.task_type.is_word_level else settings.max_pieces, settings.epochs or 1
        train, dev, test = (count_tokens(split, max_length) for split in (data.train, data.tasks[0].dev, task.test))
        seconds = epochs * train * training_seconds + ((epochs + 1) * dev + test) * prediction_seconds
        steps.insert(0, f"about {format_duration(seconds)} to fine-tune")
    log.info("The teacher %s needs %s for %s, on this %s", teacher, " and ".join(steps), task.name, device.type.upper())
