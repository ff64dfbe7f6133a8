"""Builds the data, model and optimizers of a run, and trains it."""

import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list
from transformers import AutoModelForMaskedLM

from lugha_core.corpus.dataset import Corpus
from lugha_core.errors import UserError
from lugha_core.io.hashing import hash_files
from lugha_core.models.architectures import get_architecture
from lugha_core.models.hardware import configure_malloc, describe_hardware, measure_peak_flops, select_device
from lugha_core.models.loading import load_model, set_dropout
from lugha_core.models.sources import WARM_START_CONFIG_KEY, ModelSource
from lugha_core.models.trimming import trim_model
from lugha_core.runs.output_directory import OutputDirectory, Summary
from lugha_core.runs.progress import log
from lugha_core.runs.settings import convert_to_dict, parse_settings, read_yaml
from lugha_core.runs.tensorboard import TensorBoardLogger
from pretrain.checkpoint import CheckpointState, TrainerState, list_checkpoints, load_latest_checkpoint
from pretrain.data.dataloader import PackedDataLoader, build_validation_batch, compute_sampling_weights
from pretrain.data.masking import MaskingCollator, PretrainBatch
from pretrain.data.preparation import PretrainData, prepare_data
from pretrain.data.token_cache import compute_token_frequencies
from pretrain.export import export_encoder, select_exported_step
from pretrain.initialization.warm_start import apply_warm_start
from pretrain.metrics import MetricsLogger, detect_overfitting
from pretrain.objectives import Objective, load_objective_class
from pretrain.objectives.mlm import LanguageAdaptation, MaskedLanguageModeling
from pretrain.objectives.sampled_softmax import SampledSoftmax
from pretrain.optimizers import create_optimizers
from pretrain.recipes import resolve_pretrain_settings
from pretrain.schedule import ProgressSchedule
from pretrain.settings import PretrainSettings, ResolvedPretrainSettings
from pretrain.train_step import TrainStep
from pretrain.trainer import PretrainTrainer

_INITIAL_TOTAL_STEPS = 100_000  # A timed run replaces this after its first step.
_MAX_TOKEN_MEMORY_FRACTION = 0.2  # Of free GPU memory.


def run_main_process(
    settings: PretrainSettings,
    corpora: dict[str, Corpus],
    source: ModelSource,
    output: OutputDirectory,
    started_at: float,
) -> Summary:
    """Rank 0 prepares the data, resolves and broadcasts the settings, trains and exports."""
    accelerator, directory, requires_compile = _create_accelerator(), output.path, bool(settings.compile)
    if output.summary:
        return broadcast_object_list([output.summary])[0]
    if settings.start_from:
        settings = replace(settings, start_from=source.location)
    data = prepare_data(settings, corpora, source.location, directory)
    if list_checkpoints(directory / "checkpoints"):  # Reuse the values that depend on a measured speed.
        explicit = {name: value for name, value in convert_to_dict(settings).items() if value is not None}
        stored = read_yaml(directory / "config.yaml")
        settings = parse_settings(PretrainSettings, stored | explicit | {"model": stored["model"]})
    device, process_count = accelerator.device, accelerator.num_processes
    settings = resolve_pretrain_settings(settings, data.token_counts, len(data.tokenizer), device, process_count)
    settings = replace(settings, requires_compile=requires_compile)
    if settings.batch_size < process_count:
        raise UserError(f"--batch-size {settings.batch_size} is less than the number of processes, {process_count}")
    output.save_settings(settings.to_stored_settings())
    broadcast_object_list([settings])
    objective, state, results = _train_objective(settings, data, directory, accelerator, started_at)
    export_encoder(objective, state, data, settings, results, directory)
    locations = {language: _describe_corpus_location(corpus, directory) for language, corpus in corpora.items()}
    summary = output.finish(results | {"corpora": locations})
    return broadcast_object_list([summary])[0]


def run_worker_process(corpora: dict[str, Corpus], source: ModelSource, directory: Path) -> Summary:
    log.disabled = True
    accelerator = _create_accelerator()
    message = broadcast_object_list([None])[0]
    if not isinstance(message, ResolvedPretrainSettings):
        return message  # The summary of a finished run.
    data = prepare_data(message, corpora, source.location, directory)
    _train_objective(message, data, directory, accelerator, time.monotonic())
    return broadcast_object_list([None])[0]


def _describe_corpus_location(corpus: Corpus, directory: Path) -> dict[str, Any]:
    """For self-training. With both paths, the encoder can be moved with its corpus or without it."""
    files = [file.resolve() for file in corpus.train]
    return {"files": list(map(str, files)), "seen_from": str(directory.resolve()), "fingerprint": hash_files(files)}


def _create_accelerator() -> Accelerator:
    # The workers wait while rank 0 tokenizes. `settings.precision` overrides the launcher's mixed precision.
    handlers = [InitProcessGroupKwargs(timeout=timedelta(hours=6))]
    return Accelerator(cpu=select_device().type == "cpu", mixed_precision="no", kwargs_handlers=handlers)


def _build_objective(settings: ResolvedPretrainSettings, data: PretrainData, frequencies: np.ndarray) -> Objective:
    torch.manual_seed(settings.seed)
    if settings.start_from:
        model, missing_keys = load_model(AutoModelForMaskedLM, settings.start_from)
        if missing_keys:
            log.warning("%s has no trained MLM head, so one is randomly initialized", settings.start_from)
        if data.retained_token_ids:
            trim_model(model, data.retained_token_ids)
        objective = (
            LanguageAdaptation(model, missing_keys) if settings.language_adapter else MaskedLanguageModeling(model)
        )
    else:
        objective_class = load_objective_class(settings.objective)
        objective = objective_class.create(str(settings.model), data.tokenizer, settings.sequence_length)
    if 0 < settings.sampled_pieces < len(data.tokenizer):
        SampledSoftmax.replace_layer(objective.predictor.get_output_embeddings(), frequencies, settings.sampled_pieces)
    for encoder in objective.encoders:
        set_dropout(encoder, settings.dropout, settings.dropout)
    if settings.warm_start:
        setattr(objective.encoders[-1].config, WARM_START_CONFIG_KEY, True)
    return objective


def _build_batches(
    settings: ResolvedPretrainSettings, data: PretrainData, weights: np.ndarray, objective: Objective, device: Any
) -> tuple[PackedDataLoader, PretrainBatch]:
    """The training loader and the validation batch."""
    collator = MaskingCollator(data.tokenizer, *objective.MASK_AND_RANDOM_FRACTIONS, device)
    datasets, length = [corpus.train for corpus in data.corpora.values()], settings.sequence_length
    loader = PackedDataLoader(
        datasets, weights, collator, settings.mask_rate, (settings.batch_size, length), settings.seed
    )
    token_bytes = 4 * sum(data.token_counts)
    if device.type == "cuda" and token_bytes < _MAX_TOKEN_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]:
        loader.cache_on_device()
    collator = MaskingCollator(data.tokenizer, *objective.MASK_AND_RANDOM_FRACTIONS, torch.device("cpu"))
    datasets = [corpus.validation for corpus in data.corpora.values()]
    return loader, build_validation_batch(datasets, collator, settings.validation_sequences, length)


def _train_objective(
    settings: ResolvedPretrainSettings, data: PretrainData, directory: Path, accelerator: Accelerator, started_at: float
) -> tuple[Objective, CheckpointState, Summary]:
    device, process_count, corpora = accelerator.device, accelerator.num_processes, list(data.corpora.values())
    weights = compute_sampling_weights(data.token_counts, settings.temperature)
    objective = _build_objective(settings, data, compute_token_frequencies(corpora, weights)).to(device)
    schedule = ProgressSchedule(settings.steps or _INITIAL_TOTAL_STEPS, list(settings.pace))
    state = CheckpointState(objective, create_optimizers(objective, settings), TrainerState(schedule))
    if load_latest_checkpoint(state, checkpoints := directory / "checkpoints"):
        log.info("Resuming from step %d", state.trainer_state.step)
    elif settings.warm_start and accelerator.is_main_process:  # DDP broadcasts these weights to the workers.
        apply_warm_start(objective.cpu(), data.tokenizer, corpora, weights, settings.seed)
        objective.to(device)
    first_step = state.trainer_state.step
    configure_malloc()

    loader, validation_batch = _build_batches(settings, data, weights, objective, device)
    train_step = TrainStep(settings, accelerator, objective, state.optimizers)
    if settings.compile or device.type == "cuda":
        train_step.compile_and_warm_up(loader.get_batch(0), required=settings.requires_compile)
    model_name, tokens_per_step = settings.model or settings.start_from, settings.batch_size * settings.sequence_length
    parameter_count = sum(parameter.numel() for parameter in objective.encoders[-1].parameters())
    processes = f"{process_count} process{'es' if process_count > 1 else ''}"
    log.info(
        "Pretraining %s, %.1fM parameters, on %s with %s", model_name, parameter_count / 1e6, device.type, processes
    )
    peak_flops = measure_peak_flops(device, settings.precision) * process_count
    log_directory = directory / "tensorboard" if accelerator.is_main_process else None
    with TensorBoardLogger(log_directory, first_step + 1) as tensorboard:
        logger = MetricsLogger(tensorboard, tokens_per_step, _count_flops_per_token(objective, settings), peak_flops)
        trainer = PretrainTrainer(
            settings, accelerator, train_step, state, loader, validation_batch, logger, checkpoints
        )
        trainer.run(started_at if first_step else _get_budget_start(settings, started_at))

    final = state.trainer_state
    token_counts = [count * loader.window_length for count in loader.count_sequences(final.step)]
    repeat = replace(settings.to_stored_settings(), minutes=None, steps=final.step, pace=final.schedule.knots)
    exported_step = select_exported_step(final, settings)
    results = {
        "model": model_name,
        "objective": settings.objective,
        "recipe": settings.recipe,
        "warm_start": settings.warm_start,
        "compiled": train_step.is_compiled,
        "parameters": parameter_count,
        "trainable_parameters": sum(weight.numel() for weight in state.trainable_weights.values()),
        "vocab_size": len(data.tokenizer),
        "steps": final.step,
        "resumed_from_step": first_step,
        "tokens": final.step * tokens_per_step,
        "train_seconds": final.train_seconds,
        "languages": {
            name: {
                "bytes": item.train_bytes,
                "words": item.train_words,
                "tokens": count,
                "epochs": count / len(item.train),
            }
            for (name, item), count in zip(data.corpora.items(), token_counts, strict=True)
        },
        "validation": dict(final.validation_history)[exported_step],
        "training_history": [{"step": step, "languages": metrics} for step, metrics in final.training_history],
        "validation_history": [{"step": step, "languages": metrics} for step, metrics in final.validation_history],
        "best_step": final.best_step,
        "exported_step": exported_step,
        "overfitting_since_step": detect_overfitting(final.validation_history),
        "repeat": convert_to_dict(repeat),
        "hardware": describe_hardware(device, settings.precision) | {"processes": process_count},
    }
    return objective, state, results


def _get_budget_start(settings: PretrainSettings, started_at: float) -> float:
    """Preparation counts against `minutes`, up to half of them."""
    earliest = time.monotonic() - 30 * (settings.minutes or float("inf"))
    if started_at < earliest:
        log.warning("Preparation took more than half of --minutes; training still gets the other half")
    return max(started_at, earliest)


def _count_flops_per_token(objective: Objective, settings: ResolvedPretrainSettings) -> float:
    """Unlike the recipe's estimate, this includes any generator."""
    vocab_size, embedding_size = objective.predictor.get_output_embeddings().weight.shape
    flops = 6 * min(settings.sampled_pieces or vocab_size, vocab_size) * embedding_size * settings.mask_rate
    for config in (encoder.config for encoder in objective.encoders):
        shape = config.num_hidden_layers, config.hidden_size, settings.sequence_length
        flops += get_architecture(config.model_type).count_training_flops(*shape)
    return flops
