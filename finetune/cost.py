"""Cost estimates from the resolved recipe: by counting FLOPs, or by timing an untrained model of the same shape."""

import copy
import math
import time
from dataclasses import dataclass, replace
from itertools import batched, islice
from statistics import fmean
from typing import Any, Self

from finetune.data import TrainingData
from finetune.distillation.corpus_source import can_use_corpus
from finetune.distillation.recipes import TEACHER_WORD_COUNTS
from finetune.encoder.model import EncoderWithHead, get_auto_class
from finetune.encoder.recipes import (
    STUDENT_EPOCHS,
    count_student_words,
    get_min_epochs,
    resolve_encoder_settings,
    uses_recurrent_teacher,
)
from finetune.experiment.teacher_cost import count_finetuning_flops, count_prediction_flops
from finetune.experiment.transfer import load_planning_data
from finetune.heads import TASK_HEADS
from finetune.inference.base import ModelMetadata
from finetune.inference.encoding import ExampleEncoder
from finetune.registry import BASELINES
from finetune.resolution import parse_model_modifiers, resolve_common_settings
from finetune.settings import FinetuneSettings, TrainingSettings
from finetune.training.trainer import FinetuneTrainer
from lugha_core.datasets.loading import TaskDataset
from lugha_core.models.hardware import configure_malloc, select_device, synchronize_device
from lugha_core.models.loading import Tokenizer, get_max_sequence_length, optimize_model, set_dropout
from lugha_core.models.sources import EncoderProvenance
from lugha_core.tasks.example import collect_texts, count_example_words
from lugha_core.text.unspaced import is_mostly_unspaced

# The maximum step count and the steps between timestamps. CUDA graphs are captured during the first 100 steps or so.
_TIMING_STEPS, _MAX_TIMING_SECONDS = {"cpu": (48, 1), "cuda": (600, 10)}, 4
_BYTES_PER_WORD = 7
_PREDICTION_COST_RATIO = 0.3  # Relative to training on the same example.
_IO_SECONDS, _VOTE_START_SECONDS = 2, 15
# The auxiliary teacher and data selection run on one core; these rates assume a laptop's.
_TEACHER_SECONDS_PER_TRAINING_WORD, _TEACHER_SECONDS_PER_UNLABELED_WORD = 3.5e-4, 6e-5
_RECURRENT_SECONDS_PER_WORD, _RECURRENT_HEAD_FLOPS_PER_SECOND = 4.5e-5, 5e10  # For one epoch.
# In a script without spaces: fitting the segmenter, per training word, and running it, per unlabeled word.
_SEGMENTER_SECONDS_PER_WORD = 1.2e-4

type Encoder = tuple[Any, EncoderProvenance, float]  # The config, provenance and pretraining corpus bytes.


@dataclass(frozen=True)
class SeedCost:
    epochs: int
    unlabeled_word_count: int
    """The limit, which may exceed `corpus_word_count`."""
    corpus_word_count: int
    seconds_per_epoch: float
    training_seconds_per_word: float
    labeling_seconds_per_word: float
    fixed_seconds: float
    teacher_seconds: float
    recurrent_seconds_per_epoch: float
    min_epochs: int

    def scale_training(self, fraction: float, settings: FinetuneSettings) -> Self:
        """Scale the epochs and unlabeled words, except those that `settings` sets explicitly."""
        epochs = settings.epochs or max(self.min_epochs, round(fraction * self.epochs))
        word_count = settings.unlabelled_words or int(fraction * self.unlabeled_word_count)
        return replace(self, epochs=epochs, unlabeled_word_count=word_count)

    @property
    def seconds(self) -> float:
        seconds = self.epochs * self.seconds_per_epoch + self.fixed_seconds
        if word_count := min(self.unlabeled_word_count, self.corpus_word_count):
            read_count = count_student_words(
                word_count, self.unlabeled_word_count, self.recurrent_seconds_per_epoch > 0
            )
            seconds += self.teacher_seconds + self.epochs * self.recurrent_seconds_per_epoch
            seconds += word_count * self.labeling_seconds_per_word + read_count * self.training_seconds_per_word
            seconds += min(STUDENT_EPOCHS, self.epochs) * self.seconds_per_epoch
        return seconds


def scale_seed_costs(costs: list[SeedCost], settings: list[FinetuneSettings], max_seconds: float) -> list[SeedCost]:
    """The most training that fits `max_seconds` or, if none fits, the least that learns."""
    for percent in range(100, -1, -1):
        scaled = [cost.scale_training(percent / 100, item) for cost, item in zip(costs, settings, strict=True)]
        if sum(cost.seconds for cost in scaled) <= max_seconds:
            break
    return scaled


def estimate_cost(
    settings: FinetuneSettings,
    task: TaskDataset,
    encoder: Encoder,
    model_bytes: float,
    flops_per_second: float,
    max_seed_seconds: float = math.inf,
) -> tuple[float, float]:
    """Return the seconds and disk bytes of all seeds. Only `settings` and `task` matter for a baseline."""
    task = _add_related_examples(settings, task)
    settings, (config, provenance, _) = resolve_common_settings(parse_model_modifiers(settings), [task]), encoder
    run_count = settings.seed_count * (settings.folds or 1)
    if baseline := BASELINES.get(settings.model):
        seconds = baseline.seconds_per_byte * sum(len(item.text.encode()) for item in task.train)
        return run_count * seconds, run_count * 5e6
    data = TrainingData.from_tasks([task], "none")
    requested, settings = settings, resolve_encoder_settings(settings, data, config, provenance, select_device())
    token_length = _get_token_length(config)
    token_count = fmean(min(len(item.text) / token_length, _get_max_tokens(settings, task)) + 2 for item in task.train)
    flops = count_finetuning_flops(config, settings)
    head_flops = TASK_HEADS[task.task_type.default_head].flops_per_word * fmean(count_example_words(task.train))
    cost = _build_seed_cost(settings, task, encoder, (token_count * flops + head_flops) / flops_per_second)
    (cost,) = scale_seed_costs([cost], [requested], max_seed_seconds)
    saved_bytes = model_bytes if settings.trains_backbone else model_bytes / 100
    seconds = settings.seed_count * cost.seconds * (2 if settings.teachers else 1)  # The control trains too.
    return seconds, max(saved_bytes, min(run_count * saved_bytes, settings.keep_gb * 1e9))


def estimate_labeling_seconds(student: FinetuneSettings, teacher_config: Any, flops_per_second: float) -> float:
    word_count = student.teacher_words or TEACHER_WORD_COUNTS[select_device().type]
    flops = count_prediction_flops(teacher_config)
    return word_count * _BYTES_PER_WORD / _get_token_length(teacher_config) * flops / flops_per_second


def measure_seed_cost(
    settings: FinetuneSettings, task: TaskDataset, encoder: Encoder, tokenizer: Tokenizer
) -> SeedCost:
    configure_malloc()
    task = _add_related_examples(settings, task)
    (config, provenance, _), device = copy.deepcopy(encoder), select_device()
    config.num_labels, data = len(task.labels), TrainingData.from_tasks([task], settings.normalise)
    settings = resolve_encoder_settings(resolve_common_settings(settings, [task]), data, config, provenance, device)
    trainer = FinetuneTrainer(data, ExampleEncoder(tokenizer, get_max_sequence_length(config, tokenizer), settings))
    model = optimize_model(get_auto_class(task.task_type, settings).from_config(config))
    set_dropout(model, settings.dropout or 0, 0)
    metadata = ModelMetadata("encoder", task.kind, data.output_labels, data.output_labels, settings)
    network = EncoderWithHead.from_model(model, metadata).to(device)
    steps = trainer.iterate_steps(network, TrainingSettings.from_settings(settings), 0)
    max_step_count, interval = _TIMING_STEPS[device.type]
    marks = [(0.0, time.perf_counter())]
    for completed_epochs in batched((epochs for epochs, _ in islice(steps, max_step_count)), interval):
        synchronize_device(device)
        marks.append((completed_epochs[-1], time.perf_counter()))
        if len(marks) > 3 and marks[-1][1] - marks[0][1] > _MAX_TIMING_SECONDS:
            break
    warmup_count = (len(marks) - 1) * (2 if device.type == "cuda" else 1) // 3
    (start_epochs, started_at), (end_epochs, ended_at) = marks[warmup_count], marks[-1]
    seconds_per_example = (ended_at - started_at) / (end_epochs - start_epochs) / len(task.train)
    return _build_seed_cost(settings, task, encoder, seconds_per_example)


def _add_related_examples(settings: FinetuneSettings, task: TaskDataset) -> TaskDataset:
    if not settings.transfer_from:
        return task
    task, data = load_planning_data(settings)
    return replace(task, train=data.train)


def _build_seed_cost(settings: FinetuneSettings, task: TaskDataset, encoder: Encoder, seconds: float) -> SeedCost:
    """`seconds` is the training time per example and fold."""
    (config, provenance, corpus_bytes), fold_count = encoder, settings.folds or 1
    word_count = corpus_word_count = settings.unlabelled_words or 0
    if not can_use_corpus(settings, task.task_type):
        word_count = 0
    elif not settings.unlabelled:
        uses_pretraining_corpus = provenance.has_warm_start and settings.recipe == "default"
        word_count, corpus_word_count = word_count * uses_pretraining_corpus, int(corpus_bytes // _BYTES_PER_WORD)
    train_word_count = sum(min(count, _get_max_tokens(settings, task) / 2) for count in count_example_words(task.train))
    fixed_seconds = seconds * _PREDICTION_COST_RATIO * (len(task.dev) + len(task.test))
    fixed_seconds += _VOTE_START_SECONDS if settings.vote_start else 0
    seconds_per_word = seconds * len(task.train) / train_word_count
    has_recurrent_teacher = uses_recurrent_teacher(task.task_type, config)
    head = TASK_HEADS[task.task_type.default_head]
    head_seconds = head.flops_per_word / _RECURRENT_HEAD_FLOPS_PER_SECOND
    recurrent_seconds = (_RECURRENT_SECONDS_PER_WORD + head_seconds) * has_recurrent_teacher
    # The recurrent teacher needs a forward pass of the frozen encoder, and one of its own.
    labeling_seconds = _PREDICTION_COST_RATIO * ((1 + has_recurrent_teacher) * seconds_per_word + recurrent_seconds)
    is_segmented = task.task_type.is_word_level and is_mostly_unspaced(collect_texts(task.train))
    segmenter_seconds = _SEGMENTER_SECONDS_PER_WORD if is_segmented else 0
    return SeedCost(
        settings.epochs or 1,
        word_count,
        corpus_word_count,
        fold_count * seconds * (len(task.train) + _PREDICTION_COST_RATIO * len(task.dev)),
        fold_count * seconds_per_word,
        fold_count * (labeling_seconds + _TEACHER_SECONDS_PER_UNLABELED_WORD) + segmenter_seconds,
        fold_count * fixed_seconds + _IO_SECONDS + train_word_count * segmenter_seconds,
        fold_count * train_word_count * _TEACHER_SECONDS_PER_TRAINING_WORD * bool(task.task_type.auxiliary_teacher),
        fold_count * train_word_count * recurrent_seconds * head.teacher_epoch_factor,
        get_min_epochs(settings, task.task_type, len(task.train) * max(fold_count - 1, 1) // fold_count),
    )


def _get_token_length(config: Any) -> int:
    """A large multilingual vocabulary splits low-resource text into shorter tokens than a monolingual one does."""
    return 3 if config.vocab_size > 100_000 else 4


def _get_max_tokens(settings: FinetuneSettings, task: TaskDataset) -> float:
    return float("inf") if task.task_type.is_word_level else settings.max_pieces or 0
